import type { Source } from "../../common/source.ts";
import { KiB } from "../../common/units.ts";
import { createDeniedError } from "../storage-errors.ts";

/**
 * Each pattern matches a file or directory that exists to store secrets, and none matches a plausible document name.
 */
const CREDENTIAL_PATTERNS = [
  /#?\.env(?:rc|[~#]|[._-](?!(?:example|sample|template|dist)$)[^/]*)?|[^/]*\.env/,
  /\.(?:git|hg|svn|ssh|aws|azure|gnupg|kube|docker|password-store|terraform|mozilla)/,
  /\.config\/(?:gcloud|gh|rclone|op|sops|google-chrome|chromium)/,
  /\.(?:cargo|gem)\/credentials(?:\.toml)?|\.m2\/settings\.xml|\.local\/share\/keyrings|Library\/Keychains/,
  /[._]netrc|\.(?:npmrc|pypirc|pgpass|htpasswd|git-credentials|s3cfg|boto|my\.cnf|vault-token|dockercfg)/,
  /\.[^/]*_history|id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?/,
  /[^/]*\.(?:pem|p8|p12|pfx|ppk|jks|keystore|kdbx|keychain(?:-db)?|tfstate(?:\.backup)?|tfvars)/,
  /(?:credentials|secrets)\.(?:json|ya?ml|toml)|client_secret[^/]*\.json/,
];
const CREDENTIAL = new RegExp(
  `(?:^|/)(?:${CREDENTIAL_PATTERNS.map(({ source }) => source).join("|")})$`,
  "i",
);

/** Whether a path ends in the name of a credential. */
export function isCredential(path: string): boolean {
  return CREDENTIAL.test(path);
}

const MAX_KEY_FILE_BYTES = 64 * KiB;
// Matches a file that starts with the armor line, or has key material after it. Prose that quotes the line does not
// match.
const PRIVATE_KEY =
  /^\s*-----BEGIN [A-Z0-9 ]*PRIVATE KEY|-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----(?:\s|\\[nr])+[A-Za-z0-9+/]{60}|^PuTTY-User-Key-File-|^AGE-SECRET-KEY-1/;

/** Keynote and private keys share this extension, so only content distinguishes them. */
export function hasKeyExtension(path: string): boolean {
  return /\.key$/i.test(path);
}

/** Returns `source`, or closes it and throws `denied` if it is a private key under any name. */
export async function rejectPrivateKey<S extends Source>(source: S, realPath: string): Promise<S> {
  try {
    if (await containsPrivateKey(source, realPath)) throw createDeniedError("credential");
    return source;
  } catch (error) {
    source.close();
    throw error;
  }
}

async function containsPrivateKey(source: Source, realPath: string): Promise<boolean> {
  if (hasKeyExtension(realPath)) return (await source.read(0, 2)).toString("latin1") !== "PK";
  if (source.size > MAX_KEY_FILE_BYTES) return false;
  return PRIVATE_KEY.test((await source.read(0, source.size)).toString("latin1"));
}
