const CONTROLS = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** Spells out the characters that a terminal or a log would act on. */
export function printable(text: string): string {
  return text.replace(CONTROLS, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** A user's text as it appears in a message. */
export function quoted(text: string): string {
  return `"${printable(text)}"`;
}

/** The name of work that has neither a `name` option nor a named function. */
export const UNNAMED = '(unnamed)';
