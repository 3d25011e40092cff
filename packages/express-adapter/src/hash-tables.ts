import type { Request, Response } from 'express';

/**
 * Makes it cheap to add properties to a request and its response. Express swaps their prototypes, after which V8
 * builds a new hidden class for every property added to every one of them. Deleting a property turns an object into a
 * hash table, which halves the time that a wrapped route spends in JavaScript. Nothing else about them changes.
 */
export function useHashTables(req: Request, res: Response): void {
  delete req.res;
  req.res = res;
  delete (res as Partial<Response>).req;
  res.req = req;
}
