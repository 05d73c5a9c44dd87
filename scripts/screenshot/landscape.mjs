// Seeded landscapes, so that the screenshot shows no third-party image.
import sharp from "sharp";

/** Sky at the top and at the horizon, sun, farthest and nearest ridge. */
const palettes = {
  dawn: ["#5b6fc0", "#ffc9a3", "#fff4d9", "#c890ae", "#2b2550"],
  noon: ["#2f8fe0", "#dff3fb", "#ffffff", "#9cc7e4", "#123c52"],
  dusk: ["#43206b", "#ff8f5a", "#ffe9a8", "#c9506b", "#1d0f33"],
  desert: ["#3aa6b9", "#ffe7bd", "#fffdf2", "#f5b77a", "#9c3d22"],
  forest: ["#8ccbc4", "#fbf5d3", "#fffef2", "#a5cfae", "#0e3b2e"],
  night: ["#080d2b", "#3b5fa0", "#f4f1de", "#31508a", "#060a1c"],
};
const RIDGE_COUNT = 5;

/** Returns a sharp pipeline. `roughness` goes from 0 (dunes) to 1 (crags). */
export function drawLandscape(
  paletteName,
  seed,
  { roughness = 1, lake = false, trees = false, width = 1500, height = 1000 } = {},
) {
  const [top, horizon, sun, far, near] = palettes[paletteName];
  const random = createRandom(seed);
  const ground = lake ? height * 0.66 : height;
  const sunCenter = `cx="${width * (0.25 + random() * 0.5)}" cy="${ground * 0.36}"`;
  const shapes = [`<rect width="${width}" height="${ground}" fill="url(#sky)"/>`];
  for (let star = 0; paletteName === "night" && star < 160; star++) {
    shapes.push(
      `<circle cx="${random() * width}" cy="${random() * ground * 0.5}" r="${1 + random() * 2.2}" fill="#fff" opacity="${random()}"/>`,
    );
  }
  shapes.push(`<circle ${sunCenter} r="420" fill="url(#glow)"/><circle ${sunCenter} r="62" fill="${sun}"/>`);
  for (let layer = 0; layer < RIDGE_COUNT; layer++) {
    const depth = layer / (RIDGE_COUNT - 1);
    const color = mixColors(far, near, depth);
    const line = generateRidge(
      random,
      roughness,
      width,
      ground * (0.5 + depth * (lake ? 0.45 : 0.38)),
      ground * (0.13 - depth * 0.07),
    );
    shapes.push(buildGradient(`r${layer}`, color, mixColors(color, horizon, 0.45 * (1 - depth))));
    shapes.push(`<path d="M0 ${ground}L${line.join("L")}L${width} ${ground}z" fill="url(#r${layer})"/>`);
    for (const [x, y] of trees && layer > 2 ? line.filter(() => random() < 0.4) : []) {
      const size = (8 + random() * 14) * (layer - 2);
      shapes.push(
        `<path d="M${x - size * 0.7} ${y + 14}l${size * 0.7} ${-size * 3 - 14}l${size * 0.7} ${size * 3 + 14}z" fill="${color}"/>`,
      );
    }
  }
  const water = `<use href="#land" transform="translate(0 ${ground * 1.55}) scale(1 -.55)" filter="url(#ripple)"/>
    <rect y="${ground}" width="${width}" height="${height}" fill="${top}" opacity=".25"/>`;
  return sharp(
    Buffer.from(`<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}">
      ${buildGradient("sky", top, horizon, 0.6)}
      <radialGradient id="glow"><stop stop-color="${sun}" stop-opacity=".6"/><stop offset="1" stop-color="${sun}" stop-opacity="0"/></radialGradient>
      <filter id="ripple"><feGaussianBlur stdDeviation="12 2"/></filter>
      <clipPath id="above"><rect width="${width}" height="${ground}"/></clipPath>
      <g id="land" clip-path="url(#above)">${shapes.join("")}</g>${lake ? water : ""}</svg>`),
  ).flatten({ background: near });
}

function generateRidge(random, roughness, width, level, amplitude) {
  const waves = Array.from({ length: 6 }, (_, octave) => ({
    length: 190 / 2.1 ** octave,
    weight: (0.25 + roughness * 0.27) ** octave,
    phase: random() * 7,
  }));
  const computeWave = (angle) =>
    (1 - roughness) * Math.sin(angle) + roughness * Math.asin(Math.sin(angle)) * 0.64;
  return Array.from({ length: 151 }, (_, step) => {
    const x = (step * width) / 150;
    return [
      x,
      level +
        amplitude *
          waves.reduce((sum, { length, weight, phase }) => sum + weight * computeWave(x / length + phase), 0),
    ];
  });
}

function buildGradient(id, from, to, end = 1) {
  return `<linearGradient id="${id}" x2="0" y2="${end}"><stop stop-color="${from}"/><stop offset="1" stop-color="${to}"/></linearGradient>`;
}

function mixColors(from, to, weight) {
  const [a, b] = [from, to].map((color) => Buffer.from(color.slice(1), "hex"));
  return `#${a.map((value, channel) => value + (b[channel] - value) * weight).toString("hex")}`;
}

function createRandom(seed) {
  let state = seed * 7919;
  return () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
}
