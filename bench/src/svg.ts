/** SVG text by file name. */
export type Charts = Record<string, string>;

export const BLUE = '#2f6fde';

/** The frame that every chart shares. It is 750 wide. */
export function svg(title: string, height: number, elements: readonly string[]): string {
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 750 ${height}" font-family="sans-serif" font-size="13">
  <rect width="100%" height="100%" fill="white"/>
  <text x="12" y="24" font-weight="bold">${title}</text>
  ${elements.join('\n  ')}
</svg>
`;
}
