export { errorHandler, type ErrorHandlerOptions } from './error-handler.js';
export { requestContext } from './request-context.js';
export { transactional, type TransactionalOptions } from './transactional.js';
