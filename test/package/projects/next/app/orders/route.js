import { EDITION, order } from '../../lib/shop.js';

export const GET = async () => new Response(await order());
export const POST = () => new Response(EDITION);
