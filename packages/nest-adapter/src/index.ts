export { httpAnswerFor, SlowDependency, Transactional, type HttpAnswer } from 'txbound';
export { SlowDependencyModule, type SlowDependencyModuleOptions } from './slow-dependency-module.js';
export { getDatabaseToken, InjectDatabase } from './tokens.js';
export { TxboundModule, type TxboundModuleAsyncOptions, type TxboundModuleOptions } from './txbound-module.js';
