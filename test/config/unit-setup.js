// Unit tests run without a current dist/, so one that reaches dist/child.js or a converter through src/ must fail.
import { ChildProcess } from "node:child_process";

ChildProcess.prototype.spawn = ({ file }) => {
  throw new Error(
    `A unit test spawned ${file}. Import test/support/built.js in the test file to make it an integration test.`,
  );
};
