#cloud-config
wgjoin:
  cloud: aws
  hub: vps.example.com:51820
  hub-fingerprint:
    - sha256:0000000000000000000000000000000000000000000000000000000000000000
  invite: wgj-xuhgqfpt-aeip2jllfocxxfccrpvtp3g7kc
