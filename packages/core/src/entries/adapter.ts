import { first } from './first-evaluation.js';

Object.assign(exports, first.adapter);
// This replaces none of those values. It shows their names to Node, TypeScript and bundlers.
export * from '../adapter/index.js';
