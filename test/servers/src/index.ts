export { condaProgram } from './conda.js';
export { freePort } from './daemon.js';
export { startJaeger, type Jaeger } from './jaeger.js';
export { startMysql, startOwnMysql, type Engine, type MysqlServer, type OwnMysqlServer } from './mysql.js';
export { startProxy, type Fault, type Proxy } from './proxy.js';
export { createSchema, type Schema } from './schema.js';
