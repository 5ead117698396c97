# Billing's timers
timers:
  - name: 每日报表
    schedule:
      cron: "30 9 * * MON-FRI"
      timezone: Asia/Shanghai
    target:
      url: http://127.0.0.1:9/reports
      headers:
        X-Branch: 010
      json:
        title: 订单😀
        pages: 12
        draft: false
    labels:
      country: NO
      mode: on
      slot: 12:30

  - name: new-year
    schedule:
      at: 2099-01-01 08:00:00
      timezone: Asia/Shanghai
    target:
      url: http://127.0.0.1:9/greet
      body: |
        one
        two
