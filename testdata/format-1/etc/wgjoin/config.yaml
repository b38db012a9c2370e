# Made by wgjoin. After a change here, run: wgjoin up

server: https://10.207.0.1:6443
token: abcdef.0123456789abcdef
wg-config: |-
  [Interface]
  PrivateKey = YGRlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgUI=
  Address = 10.207.0.2/16

  [Peer]
  PublicKey = cGVlcnBlZXJwZWVycGVlcnBlZXJwZWVycGVlcnBlZXI=
  Endpoint = vps.example.com:51820
  AllowedIPs = 10.207.0.0/16
wg-interface: wg1
wg-mtu: "1380"
cloud: none
imds-endpoint: http://127.0.0.1:1338
node-name: home
provider-id: aws:///external/home
node-external-ip: 198.51.100.4
node-label:
  - pool=batch
node-taint:
  - spot=true:NoSchedule
kubelet-arg:
  - max-pods=50
k3s-arg:
  - --snapshotter=native
k3s-version: v1.34.3+k3s1
k3s-channel: v1.34
k3s-channel-url: https://channels.example.com
k3s-mirror: https://mirror.example.com/k3s
firewall: false
start-k3s: true
drain-on-rebalance: true
drain-timeout: 90s
