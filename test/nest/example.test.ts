import { testOrdersExample } from '../express/orders-example.js';

testOrdersExample('nest-orders', 'OrdersService.place');
