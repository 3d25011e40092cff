import { expect, test } from 'vitest';
import { testOrdersExample } from './orders-example.js';

const example = testOrdersExample('express-orders', 'placeOrder');

test('the export streams as many orders as it announces', async () => {
  const placed = await (await example.order({ sku: 'kettle', quantity: 2 })).json();
  const response = await fetch(`${example.url}/orders`);
  const orders = (await response.text()).trim().split('\n').map(JSON.parse);
  expect(orders).toHaveLength(Number(response.headers.get('x-total-count')));
  expect(orders.at(-1)).toEqual(placed);
});
