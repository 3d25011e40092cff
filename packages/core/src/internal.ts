/** What the sibling packages share with core. It is not in the package's `exports`, and may change at any time. */
export { httpAnswerFor, type HttpAnswer } from './http-answer.js';
export { optionsFromUrl } from './mysql/connection-options.js';
export { Effect } from './mysql/effects.js';
export { Lexer } from './mysql/lexer.js';
export { Statement } from './mysql/statement.js';
export { invalid, parseOptions } from './options.js';
export { printable, quoted } from './text.js';
export { within } from './waiting.js';
