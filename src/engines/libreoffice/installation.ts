import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { ProofsheetError } from "../../common/errors.ts";
import type { EngineSettings } from "../../config/settings.ts";
import { hasOfficeKit } from "../../platform/system.ts";
import { findOfficeServices, getInstallCommand, requireProgram } from "../programs.ts";
import type { OfficeApplication } from "./request.ts";

/** The LibreOffice files beside `soffice`. None is present if that is a wrapper script. */
export interface Installation {
  programDirectory: string;
  /** The library that contains LibreOfficeKit. */
  kitPath?: string;
  /** The component registry, services.rdb. */
  servicesPath?: string;
}

const libraries: Record<OfficeApplication, string> = {
  writer: "libswlo.so",
  calc: "libsclo.so",
  impress: "libsdlo.so",
  draw: "libsdlo.so",
};

export function findInstallation(settings: EngineSettings): Installation {
  const soffice = requireProgram("soffice", settings);
  const programDirectory = dirname(soffice);
  const kitPaths = ["libmergedlo.so", "libsofficeapp.so"].map((name) => join(programDirectory, name));
  const kitPath = hasOfficeKit ? kitPaths.find(existsSync) : undefined;
  return { programDirectory, kitPath, servicesPath: findOfficeServices(soffice) };
}

/** Throws `converter-missing` if `application` is not installed. Linux distributions package each separately. */
export function requireApplication(application: OfficeApplication, installation: Installation): void {
  const { programDirectory, kitPath } = installation;
  if (!kitPath || existsSync(join(programDirectory, libraries[application]))) return;
  const install = getInstallCommand("soffice");
  const message = `LibreOffice is installed without ${application}. Install it with: ${install}`;
  throw new ProofsheetError("converter-missing", message, { install });
}

export function createCannotOpenError(detail?: string): ProofsheetError {
  return new ProofsheetError("corrupt", "LibreOffice cannot open the document: it is corrupt.", { detail });
}
