SELECT trx.trx_mysql_thread_id                      AS thread,
       TIMESTAMPDIFF(SECOND, trx.trx_started, NOW()) AS age_s,
       service.ATTR_VALUE                           AS service,
       JSON_VALUE(tag.json, '$.route')              AS route,
       JSON_VALUE(tag.json, '$.request_id')         AS request,
       JSON_VALUE(tag.json, '$.trace_id')           AS trace
FROM information_schema.innodb_trx trx
LEFT JOIN performance_schema.session_connect_attrs service
  ON service.PROCESSLIST_ID = trx.trx_mysql_thread_id AND service.ATTR_NAME = 'program_name'
LEFT JOIN (SELECT PROCESSLIST_ID, CONVERT(VARIABLE_VALUE USING utf8mb4) AS json
           FROM performance_schema.user_variables_by_thread JOIN performance_schema.threads USING (THREAD_ID)
           WHERE VARIABLE_NAME = 'app_thread' AND VARIABLE_VALUE LIKE '{"tx":%') tag
  ON tag.PROCESSLIST_ID = trx.trx_mysql_thread_id
ORDER BY trx.trx_started;
