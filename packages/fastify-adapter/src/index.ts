export type { TransactionalOptions } from 'txbound/adapter';
export { monitor } from './monitor.js';
export { txbound } from './plugin.js';
export { transactional } from './transactional.js';
export { nameRequests } from './visit.js';
