import { startMysql } from '@txbound/servers';

export default async function ({ provide }) {
  const { url, disposable, stop } = await startMysql();
  provide('mysql', { url, disposable });
  return stop;
}
