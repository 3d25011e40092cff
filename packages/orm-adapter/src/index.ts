export { knexConfig } from './knex.js';
export { mysql2Pool, type Mysql2Pool } from './pool.js';
export { typeormDriver, type TypeormDriver } from './typeorm.js';
