import { first } from './first-evaluation.js';

Object.assign(exports, first.txbound);
// This replaces none of those values. It shows their names to Node, TypeScript and bundlers.
export * from '../index.js';
