// The S3 endpoint and credentials, from the environment variables and files that the AWS CLI reads.
import { parseKnownFiles } from "@smithy/core/config";
import { LRUCache } from "lru-cache";
import { createResourceError, ProofsheetError, toResourceError } from "../../../common/errors.ts";
import { probeFileDescriptors } from "../../../platform/resource-probes.ts";

export interface Credentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

export interface Account {
  region: string;
  /** Set for any store other than Amazon S3. */
  endpoint?: URL;
  getCredentials(): Promise<Credentials>;
  /** The regions of buckets that are not in `region`. */
  regions: Map<string, string>;
}

type Profile = Record<string, string | undefined>;

const PROVIDER_PACKAGE = "@aws-sdk/credential-provider-node";

/** Keyed by the AWS variables. Entries expire, since tools rewrite the files with new keys. */
const accounts = new LRUCache<string, Account>({
  max: 8,
  ttl: 300_000,
  ignoreFetchAbort: true,
  fetchMethod: (_key, stale) => readAccount({ ...process.env }, stale?.regions),
});

export function getCurrentAccount({ forceRefresh = false } = {}): Promise<Account> {
  const variables = Object.entries(process.env).filter(([name]) => name.startsWith("AWS_"));
  return accounts.forceFetch(JSON.stringify(variables), { forceRefresh });
}

async function readAccount(env: NodeJS.ProcessEnv, regions = new Map<string, string>()): Promise<Account> {
  const name = env.AWS_PROFILE || env.AWS_DEFAULT_PROFILE || "default";
  // `parseKnownFiles` treats a file that it cannot open as empty, and the result is cached.
  const resource = probeFileDescriptors(2);
  if (resource) throw createResourceError(resource);
  const profiles: Record<string, Profile> = await parseKnownFiles({ ignoreCache: true });
  if (name !== "default" && !profiles[name])
    throw createAccountError(`The AWS profile "${name}" does not exist.`);
  const profile = profiles[name] ?? {};
  const region = env.AWS_REGION || env.AWS_DEFAULT_REGION || profile.region || "us-east-1";
  const endpoint =
    env.AWS_ENDPOINT_URL_S3 ||
    env.AWS_ENDPOINT_URL ||
    profiles[`services.${profile.services}`]?.["s3.endpoint_url"] ||
    profile.endpoint_url;
  if (endpoint && !(/^https?:\/\//i.test(endpoint) && URL.canParse(endpoint)))
    throw createAccountError("The S3 endpoint must be a URL that starts with https:// or http://.");
  const keys =
    toCredentials(env.AWS_ACCESS_KEY_ID, env.AWS_SECRET_ACCESS_KEY, env.AWS_SESSION_TOKEN) ??
    // With `role_arn`, a profile's keys are used only to assume the role.
    (profile.role_arn
      ? undefined
      : toCredentials(profile.aws_access_key_id, profile.aws_secret_access_key, profile.aws_session_token));
  const getCredentials = keys ? async () => keys : await loadCredentialProvider(name, region);
  return { region, endpoint: endpoint ? new URL(endpoint) : undefined, getCredentials, regions };
}

function toCredentials(accessKeyId?: string, secretAccessKey?: string, sessionToken?: string) {
  return accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey, sessionToken } : undefined;
}

/** Roles, single sign-on and `credential_process` are delegated to Amazon's package, which also renews them. */
async function loadCredentialProvider(profile: string, region: string): Promise<Account["getCredentials"]> {
  const hint = "There are no AWS keys: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.";
  const { defaultProvider } = await import("@aws-sdk/credential-provider-node").catch((cause) => {
    const installHint = `For a role, single sign-on or credential_process, run: npm install ${PROVIDER_PACKAGE}`;
    throw createAccountError(`${hint} ${installHint}`, cause);
  });
  const provide = defaultProvider({ profile, ignoreCache: true, clientConfig: { region } });
  return () =>
    provide().catch((cause) => {
      throw createAccountError(`${hint} No role, single sign-on or credential_process provided any.`, cause);
    });
}

function createAccountError(message: string, cause?: unknown): ProofsheetError {
  return toResourceError(cause) ?? new ProofsheetError("storage-refused", message, { cause });
}
