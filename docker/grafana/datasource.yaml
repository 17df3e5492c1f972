apiVersion: 1
datasources:
  - name: Pyroscope
    uid: pyroscope
    type: grafana-pyroscope-datasource
    url: http://pyroscope:4040
    isDefault: true
    jsonData:
      minStep: 15s # the upload interval: the server adds up the heap snapshots of one step
