import { Module } from '@nestjs/common';
import { TxboundModule } from 'txbound/nest';
import { Mailer } from './mailer.js';
import { OrdersController } from './orders.controller.js';
import { OrdersService } from './orders.service.js';
import { StockService } from './stock.service.js';

@Module({
  imports: [
    TxboundModule.forRootAsync({ useFactory: () => ({ url: process.env.DATABASE_URL, service: 'nest-orders' }) }),
  ],
  controllers: [OrdersController],
  providers: [OrdersService, StockService, Mailer],
})
export class AppModule {}
