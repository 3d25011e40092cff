import { withRequest } from 'txbound';
import { describe, expect, test } from 'vitest';
import { eventually, useDatabase } from '../support/database.js';
import { hangingServer } from '../support/hanging-server.js';
import { libraries } from './libraries/index.js';

const mysql = useDatabase();
const FORMS = {
  callbacks: (q, work) => q.transaction(work),
  begin: (q, work) => q.begin().then((t) => work(t).then(() => t.commit())),
};

describe.each(libraries)('$label', ({ bind, lacks }) => {
  test.each(Object.keys(FORMS).filter((form) => !lacks.includes(form)))(
    'with %s, a route that hangs on a host is held back, and a healthy one is served',
    async (form) => {
      const api = await hangingServer();
      const db = mysql.open();
      const q = await bind(db);
      const request = (route, work) => withRequest({ route }, () => FORMS[form](q, work));
      await request('healthy', async (t) => t.insert(100));
      const order = (id) => async (t) => {
        await t.insert(id);
        await fetch(api.url);
      };
      const orders = Array.from({ length: 15 }, (_, id) => request(`sick ${id % 3}`, order(id)));

      const causes = () => db.snapshot().heldBack.map(({ dependency }) => dependency);
      await eventually(causes).toEqual(Array(3).fill(`HTTP ${api.host}`));
      await request('healthy', async (t) => t.insert(101));
      expect(await mysql.ids()).toEqual([100, 101]);
      expect(db.snapshot().routes.find(({ route }) => route === 'sick 0').calls).toEqual([`HTTP ${api.host}`]);
      api.recover();
      await Promise.all(orders);
      expect(await mysql.ids()).toHaveLength(17);
    },
  );
});
