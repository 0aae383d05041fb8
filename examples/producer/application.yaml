server:
  http-port: 8084
app:
  ics-base-url: http://127.0.0.1:8083
  dmaap-base-url: http://127.0.0.1:8083
  # What ICS calls us.
  dmaap-adapter-base-url: http://127.0.0.1:8084
