export { mysql2Pool, type Mysql2Pool } from './mysql2/pool.js';
