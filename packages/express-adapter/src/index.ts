export { monitor } from 'txbound';
export type { TransactionalOptions } from 'txbound/adapter';
export { errorHandler, type ErrorHandlerOptions } from './error-handler.js';
export { requestContext } from './request-context.js';
export { transactional } from './transactional.js';
