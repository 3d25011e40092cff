import { order } from '../lib/shop.js';

export const dynamic = 'force-dynamic';

export default async function Page() {
  return <p>{await order()}</p>;
}
