/**
 * The extensions whose copies always use one import filter, regardless of content. Each maps to its type name in
 * LibreOffice's configuration, and the application that opens it.
 */
export const pinnedFilters = {
  vsd: ["draw_Visio_Document", "draw"],
  pub: ["draw_Publisher_Document", "draw"],
  cdr: ["draw_CorelDraw_Document", "draw"],
  cmx: ["draw_Corel_Presentation_Exchange", "draw"],
  pmd: ["draw_PageMaker_Document", "draw"],
  qxd: ["draw_QXP_Document", "draw"],
  wpg: ["draw_WordPerfect_Graphics", "draw"],
  sxd: ["draw_StarOffice_XML_Draw", "draw"],
  fodg: ["draw_ODG_FlatXML", "draw"],
  sxi: ["impress_StarOffice_XML_Impress", "impress"],
  wpd: ["writer_WordPerfect_Document", "writer"],
  wps: ["writer_MS_Works_Document", "writer"],
  wri: ["writer_MS_Write", "writer"],
  abw: ["writer_AbiWord_Document", "writer"],
  sxw: ["writer_StarOffice_XML_Writer", "writer"],
  wks: ["calc_MS_Works_Document", "calc"],
  slk: ["calc_SYLK", "calc"],
  dif: ["calc_DIF", "calc"],
  sxc: ["calc_StarOffice_XML_Calc", "calc"],
} as const;

export type PinnedExtension = keyof typeof pinnedFilters;

/** Returns the `SanitizedDocument` fields that select the filter for `extension`. */
export function getFilterOptions(extension: PinnedExtension) {
  return { extension, application: pinnedFilters[extension][1] };
}
