import {
  BadRequestException,
  Body,
  Controller,
  Get,
  NotFoundException,
  Param,
  ParseIntPipe,
  Post,
} from '@nestjs/common';
import { z } from 'zod';
import { OrdersService, type Order } from './orders.service.js';

const newOrder = z.object({ sku: z.string().max(32), quantity: z.int32().positive() });

@Controller('orders')
export class OrdersController {
  constructor(private readonly orders: OrdersService) {}

  @Post()
  place(@Body() body: unknown): Promise<Order> {
    const { data: order, error } = newOrder.safeParse(body);
    if (!order) throw new BadRequestException(z.prettifyError(error));
    return this.orders.place(order);
  }

  @Get(':id')
  async find(@Param('id', ParseIntPipe) id: number): Promise<Order> {
    const order = await this.orders.find(id);
    if (!order) throw new NotFoundException('No such order.');
    return order;
  }
}
