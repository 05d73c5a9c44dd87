import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { repoRoot } from "../support/files.js";

/** Runs setup.sh's install_s3_server as if neither minio nor micromamba were installed. */
function runInstallS3Server(purpose) {
  const [definition] = /^install_s3_server\(\).*?^}/ms.exec(
    readFileSync(join(repoRoot, "scripts/setup.sh"), "utf8"),
  );
  const script = `purpose=${purpose}\nhas_program() { false; }\n${definition}\ninstall_s3_server`;
  return spawnSync("sh", ["-euc", script], { encoding: "utf8" });
}

test("setup.sh test warns and succeeds without MinIO and micromamba", () => {
  expect(runInstallS3Server("test")).toMatchObject({ status: 0, stderr: expect.stringContaining("test/s3") });
});

test("setup.sh bench fails without MinIO and micromamba", () => {
  expect(runInstallS3Server("bench").status).toBe(1);
});
