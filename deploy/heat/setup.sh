#!/bin/sh
# Runs once, as root, on a new ingress VM. What it sets up outlasts a reboot.
set -eu

setting() { jq -r ".$1" /etc/akelb/settings.json; }

# ARP goes quiet before the VIP arrives, or the VM would take the VIP from the BIG-IP.
cat > /etc/sysctl.d/90-akelb.conf <<END
net.ipv4.conf.all.arp_ignore = 1
net.ipv4.conf.all.arp_announce = 2
END
sysctl -p /etc/sysctl.d/90-akelb.conf

cat > /etc/systemd/system/akelb-vip.service <<END
[Unit]
Description=The VIP on loopback
After=systemd-sysctl.service

[Service]
Type=oneshot
RemainAfterExit=yes
$(for vip in $(setting 'vips[]'); do echo "ExecStart=ip address replace $vip dev lo"; done)
END

# Learn the routes to pods, and announce nothing: least of all the VIP.
cat > /etc/bird/bird.conf <<END
log syslog all;
protocol device {}
protocol direct { ipv4; interface -"lo", "*"; }
protocol kernel { ipv4 { import none; export where source = RTS_BGP; }; merge paths on; }
template bgp calico {
  local as $(setting bgp_as);
  ipv4 { import where net ~ [ $(setting pod_cidr)+ ]; export none; };
}
$(for peer in $(setting 'bgp_peers[]'); do
  echo "protocol bgp from calico { neighbor $peer as $(setting bgp_as); }"
done)
END

archive=$(mktemp)
curl --fail --silent --show-error --location --retry 5 --output "$archive" "$(setting traefik_url)"
echo "$(setting traefik_sha256)  $archive" | sha256sum --check
tar --extract --gzip --no-same-owner --file "$archive" --directory /usr/local/bin traefik
rm "$archive"

# Traefik writes no Ingress status unless it has an `ingressendpoint` option: the status is akelb's.
cat > /etc/systemd/system/traefik.service <<END
[Unit]
Description=Traefik
Requires=akelb-vip.service
Wants=network-online.target
After=akelb-vip.service network-online.target bird.service

[Service]
DynamicUser=yes
AmbientCapabilities=CAP_NET_BIND_SERVICE
LoadCredential=kubeconfig:/etc/akelb/kubeconfig
Environment=KUBECONFIG=%d/kubeconfig
Restart=always
RestartSec=2
ExecStart=/usr/local/bin/traefik \\
  --entrypoints.web.address=:80 \\
  --entrypoints.websecure.address=:443 \\
  --entrypoints.websecure.http.tls=true \\
  --entrypoints.traefik.address=127.0.0.1:8080 \\
  --ping=true \\
  --providers.kubernetesingress.ingressclass=$(setting ingress_class) \\
  --providers.kubernetesingress.namespaces=$(setting namespace) \\
  --global.checknewversion=false

[Install]
WantedBy=multi-user.target
END

systemctl daemon-reload
systemctl restart bird
# A VM with no route to a pod would pass the BIG-IP's monitor, and answer 502.
timeout 300 sh -c 'until ip route show proto bird | grep -q .; do sleep 2; done'
systemctl enable --now traefik
curl --fail --silent --show-error --retry 30 --retry-delay 2 --retry-all-errors http://127.0.0.1:8080/ping
