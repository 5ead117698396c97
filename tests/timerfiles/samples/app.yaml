source: shop

endpoints:
  - name: orders
    url: http://127.0.0.1:9/api
    headers:
      Authorization: Bearer ${ORDERS_TOKEN}
      X-Shop: 007
  - name: 银行
    url: https://127.0.0.1:9/
    oauth2:
      token_url: https://127.0.0.1:9/token
      client_id: 1042
      client_secret: ${BANK_SECRET}

throttles:
  - name: slow
    per_second: 2.5
    max_in_flight: 10

calendars:
  - name: oslo
    country: NO
    weekend: [SAT, SUN]
    off: [2097-06-18]
    on: [2097-06-22]

timers:
  - name: settle
    schedule: {cron: "0 9 * * *", timezone: Europe/Oslo, calendar: oslo}
    throttle: slow
    target: {endpoint: orders, path: /settle}
