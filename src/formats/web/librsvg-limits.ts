/** Illustrator writes a foreignObject too, but with no HTML in it. */
export const HTML_LABEL =
  /<(\w+:)?foreignObject\b[^<]*<(\w+:)?(div|p|span|body|html|table|h[1-6]|[uo]l|pre|b|i|a)[\s>]/;
/** Patterns for features that librsvg renders black, blank or in the wrong font. */
export const UNSUPPORTED_BY_LIBRSVG = [
  HTML_LABEL,
  /(?:=\s*["']|[:,(]\s*)(?:var\(\s*--|(?:light-dark|color-mix|color|(?:ok)?l(?:ab|ch))\(|(?:rgb|hsl|hwb)a?\(\s*from\s)/i,
  // Only an SVG, or a PNG or JPEG whose base64 prefix matches its declared type, is certain to be read.
  /<(?:\w+:)?(?:image|feImage)\s[^<>]{0,4096}?href\s*=\s*["']\s*data:(?!image\/(?:svg\+xml|png;[^,"']{0,64},(?:\s|&#\w+;)*iVBOR|jpe?g;[^,"']{0,64},(?:\s|&#\w+;)*\/9j\/))/,
  /@font-face\s*\{[^}]{0,4096}?url\(\s*(?:["']|&quot;|&apos;)?data:/i,
];
