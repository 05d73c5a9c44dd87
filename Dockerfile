FROM node:22-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:22-bookworm-slim
COPY scripts/setup.sh /tmp/scripts/
# tini clears away the converters of a child that was killed.
RUN sh /tmp/scripts/setup.sh system \
  && apt-get install -y --no-install-recommends tini \
  && rm -rf /var/lib/apt/lists/* /tmp/scripts \
  && install -d -o node -g node -m 700 /cache
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/samples samples
COPY --from=build /app/dist dist
USER node
ENV XDG_CACHE_HOME=/cache
VOLUME /cache
EXPOSE 4700
ENTRYPOINT ["tini", "--", "node", "/app/dist/cli.js"]
CMD ["serve", "/files", "--host", "0.0.0.0"]
