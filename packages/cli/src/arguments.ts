import { InvalidArgumentError } from 'commander';
import { THRESHOLDS, type Thresholds } from './findings/thresholds.js';

function numeric(accepts: (value: number) => boolean, expected: string): (text: string) => number {
  return (text) => {
    const value = text.trim() === '' ? NaN : Number(text);
    if (!Number.isFinite(value) || !accepts(value)) throw new InvalidArgumentError(`Expected ${expected}.`);
    return value;
  };
}

export const positive = numeric((value) => value > 0 && value <= 1e9, 'a number above 0, up to 1e9');
export const factor = numeric((value) => value >= 1 && value <= 1000, 'a factor from 1 to 1000');
export const duration = numeric((value) => value >= 0.1 && value <= 86_400, 'seconds from 0.1 to 86400');

export function whole(least: number): (text: string) => number {
  return numeric((value) => Number.isSafeInteger(value) && value >= least, `a whole number, ${least} or more`);
}

export function repeated(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, text];
}

export function threshold(text: string, earlier: Partial<Thresholds> = {}): Partial<Thresholds> {
  const [, name = '', value = ''] = /^\s*(\w+)\s*=(.*)$/.exec(text.toLowerCase()) ?? [];
  if (!Object.hasOwn(THRESHOLDS, name)) {
    throw new InvalidArgumentError(`Expected name=value, with one of: ${Object.keys(THRESHOLDS).join(', ')}.`);
  }
  return { ...earlier, [name]: positive(value) };
}
