import { NestFactory } from '@nestjs/core';
import { runOrdersExample } from '../shared/orders-example.js';
import { AppModule } from './app.module.js';

void runOrdersExample('nest-orders', async (url, port) => {
  process.env.DATABASE_URL = url;
  const app = await NestFactory.create(AppModule, { logger: ['error', 'warn'] });
  return { server: await app.listen(port, '127.0.0.1'), stop: () => app.close() };
});
