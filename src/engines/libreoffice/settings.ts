import { pinnedFilters } from "./filters.ts";

/** The default color scheme, by its old name and its new one. */
const schemes = ["LibreOffice", "COLOR_SCHEME_LIBREOFFICE_AUTOMATIC"].map(
  (name) => `Office.UI/ColorScheme/ColorSchemes/org.openoffice.Office.UI:ColorScheme['${name}']`,
);
const editingMarks = [
  ...["DocBoundaries", "ObjectBoundaries", "TableBoundaries", "WriterSectionBoundaries"],
  ...["WriterFieldShadings", "WriterIdxShadings", "Shadow"],
];

/** LibreOffice ignores the settings that its version does not have. */
const settings: Record<string, Record<string, string | number | boolean>> = {
  // A profile that looks new, or older than the program, costs a second of self-tests.
  "Setup/Product": { ooSetupLastVersion: "999.9" },
  "Setup/Office": { ooSetupInstCompleted: true },
  "Office.Common/Misc": {
    UseLocking: false,
    UseDocumentSystemFileLocking: false,
    FirstRun: false,
    UseOpenCL: false,
  },
  "Office.Common/History": { PickListSize: 0, RecentDocsThumbnail: false },
  "Office.Recovery/RecoveryInfo": { Enabled: false },
  "Office.Recovery/AutoSave": { Enabled: false },

  // No macros, no links, and no documents within documents.
  "Office.Common/Security/Scripting": {
    BlockUntrustedRefererLinks: true,
    DisableMacrosExecution: true,
    MacroSecurityLevel: 3,
  },
  "Office.Writer/Content/Update": { Link: 0 },
  "Office.Calc/Content/Update": { Link: 1 },
  "Office.Calc/Formula/Load": { OOXMLRecalcMode: 1, ODFRecalcMode: 1 },
  "Office.Common/Filter/Microsoft/Import": {
    WinWordToWriter: false,
    ExcelToCalc: false,
    PowerPointToImpress: false,
    MathTypeToMath: false,
    VisioToDraw: false,
    PDFToDraw: false,
  },
  "Office.Writer/Filter/Import/VBA": { Load: false, Save: false },
  "Office.Calc/Filter/Import/VBA": { Load: false, Save: false },
  "Office.Impress/Filter/Import/VBA": { Load: false, Save: false },

  // LibreOffice skips content detection for a file whose URL matches a type's pattern.
  ...Object.fromEntries(
    Object.entries(pinnedFilters).map(([extension, [type]]) => [
      `TypeDetection.Types/Types/org.openoffice.TypeDetection.Types:Type['${type}']`,
      { URLPattern: `file:*.${extension}` },
    ]),
  ),
  // This filter's encoding dialog crashes the kit.
  "TypeDetection.Filter/Filters/org.openoffice.TypeDetection.Filter:Filter['DIF']": { UIComponent: "" },

  // No editing marks.
  "Office.Linguistic/SpellChecking": { IsSpellAuto: false },
  "Office.Linguistic/GrammarChecking": { IsAutoCheck: false },
  "Office.Writer/Content/Display": {
    Note: false,
    TextBoundaries: false,
    TextBoundariesFull: false,
    SectionBoundaries: false,
    TableBoundaries: false,
    ShowBoundaries: false,
  },
  "Office.Calc/Content/Display": { NoteTag: false, TextOverflow: false, Anchor: false },
  // The kit turns this on after loading its first sheet, which would then have narrower columns than the rest.
  "Office.Calc/Input": { UsePrinterMetrics: true },
  "Office.Calc/Layout/Line": { PageBreak: false },
  ...Object.fromEntries(
    schemes.flatMap((scheme) => editingMarks.map((mark) => [`${scheme}/${mark}`, { IsVisible: false }])),
  ),
};

/** The content of a profile's `registrymodifications.xcu`. */
export function buildRegistryModifications(): string {
  const items = Object.entries(settings).flatMap(([path, values]) =>
    Object.entries(values).map(
      ([name, value]) =>
        `<item oor:path="/org.openoffice.${path}"><prop oor:name="${name}" oor:op="fuse"><value>${value}</value></prop></item>`,
    ),
  );
  return `<?xml version="1.0"?>\n<oor:items xmlns:oor="http://openoffice.org/2001/registry">\n${items.join("\n")}\n</oor:items>\n`;
}
