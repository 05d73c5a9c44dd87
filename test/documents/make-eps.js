export const createPostScript = (comments = "") =>
  `%!PS-Adobe-3.0 EPSF-3.0\n%%Title: (Harbour chart)\n%%BoundingBox: 10 20 170 140\n%%EndComments\n${comments}\nshowpage\n%%EOF\n`;

/** Creates an EPS with the binary header that holds the offsets of its previews. */
export function createDosEps(code, { tiff = Buffer.alloc(0), wmf = Buffer.alloc(0) }) {
  const header = Buffer.alloc(30, 255);
  header.write("c5d0d3c6", "hex");
  const sections = [Buffer.from(code), wmf, tiff];
  for (const [index, { length }] of sections.entries()) {
    header.writeUInt32LE(length && 30 + Buffer.concat(sections.slice(0, index)).length, 4 + 8 * index);
    header.writeUInt32LE(length, 8 + 8 * index);
  }
  return Buffer.concat([header, ...sections]);
}

export function createXmp(jpeg, format = "application/postscript") {
  const image = jpeg.toString("base64").replace(/.{76}/g, "$&&#xA;");
  return `<x:xmpmeta><rdf:RDF><rdf:Description><dc:format>${format}</dc:format>
    <dc:creator><rdf:Seq><rdf:li>Ann &amp; Bob</rdf:li></rdf:Seq></dc:creator>
    <xmp:CreatorTool>Adobe Illustrator 28.0</xmp:CreatorTool>
    <xmp:Thumbnails><rdf:Alt><rdf:li><xmpGImg:image>${image}</xmpGImg:image></rdf:li></rdf:Alt></xmp:Thumbnails>
    </rdf:Description></rdf:RDF></x:xmpmeta>`;
}

/** Creates the comments that hold Photoshop's image resources, with only the thumbnail resource. */
export function createPhotoshopResources(jpeg) {
  const header = Buffer.alloc(12 + 28);
  header.write("8BIM\x04\x0c");
  header.writeUInt32BE(28 + jpeg.length, 8);
  const hex = Buffer.concat([header, jpeg]).toString("hex");
  return `%BeginPhotoshop: ${hex.length / 2}\n${hex.replace(/.{1,64}/g, "% $&\n")}%EndPhotoshop`;
}
