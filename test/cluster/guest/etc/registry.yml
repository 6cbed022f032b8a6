version: 0.1
log: { level: error, accesslog: { disabled: true } }
storage: { filesystem: { rootdirectory: /var/lib/docker-registry } }
http: { addr: '127.0.0.1:5000' }
