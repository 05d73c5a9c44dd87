import fc from "fast-check";

// A fixed seed generates the same cases on every run. Set PROOFSHEET_SEED for other cases.
fc.configureGlobal({ seed: Number(process.env.PROOFSHEET_SEED ?? 20_270_102) });
