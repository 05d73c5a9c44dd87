import { expect, test, vi } from "vitest";
import { developRaw } from "../../src/engines/libraw.ts";

// On Windows, LibRaw receives the file's real path and quotes it in each message.
const { inputPath, stderr } = vi.hoisted(() => {
  const inputPath = "C:\\photos\\too big, not implemented.dng";
  return { inputPath, stderr: `Cannot unpack ${inputPath}: Input/output error\n` };
});
vi.mock("../../src/platform/pass-fd.ts", () => ({ getConverterInputPath: () => inputPath }));
vi.mock("../../src/engines/process.ts", () => ({
  startProgram: () => ({ child: { kill() {} }, exited: Promise.resolve({ stderr }) }),
}));

test("developRaw does not read the file name as a LibRaw message", async () => {
  await expect(developRaw({}, { isHalfSize: false, onSize() {} }, {})).rejects.toMatchObject({
    code: "corrupt",
  });
});
