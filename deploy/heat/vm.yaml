heat_template_version: 2018-08-31

description: One ingress VM of ingress.yaml.

parameters:
  name: {type: string}
  vip: {type: comma_delimited_list}
  image: {type: string}
  flavor: {type: string}
  network: {type: string}
  server_group: {type: string}
  security_group: {type: string}
  kubeconfig: {type: string, hidden: true}
  settings: {type: json, description: What setup.sh reads.}

resources:
  port:
    type: OS::Neutron::Port
    properties:
      name: {get_param: name}
      network: {get_param: network}
      security_groups: [{get_param: security_group}]
      # Replies leave with the VIP as their source, which port security would drop.
      allowed_address_pairs:
        repeat:
          for_each: {<%vip%>: {get_param: vip}}
          template: {ip_address: <%vip%>}

  serving_handle:
    type: OS::Heat::WaitConditionHandle

  # Without it the stack would be complete, and the VM a member, before Traefik answers.
  serving:
    type: OS::Heat::WaitCondition
    depends_on: server
    properties:
      handle: {get_resource: serving_handle}
      timeout: 900

  boot:
    type: OS::Heat::CloudConfig
    properties:
      cloud_config:
        package_update: true
        packages: [bird2, curl, jq]
        write_files:
          - path: /etc/akelb/settings.json
            content: {str_replace: {template: JSON, params: {JSON: {get_param: settings}}}}
          - path: /etc/akelb/kubeconfig
            permissions: "0600"
            content: {get_param: kubeconfig}
          - path: /etc/akelb/setup.sh
            content: {get_file: setup.sh}
        runcmd:
          - str_replace:
              template: |
                if sh /etc/akelb/setup.sh; then status=SUCCESS; else status=FAILURE; fi
                NOTIFY --data-binary "{\"status\": \"$status\", \"reason\": \"setup.sh\"}"
              params:
                NOTIFY: {get_attr: [serving_handle, curl_cli]}

  server:
    type: OS::Nova::Server
    properties:
      name: {get_param: name}
      image: {get_param: image}
      flavor: {get_param: flavor}
      networks:
        - port: {get_resource: port}
      scheduler_hints:
        group: {get_param: server_group}
      user_data_format: RAW
      user_data: {get_resource: boot}

outputs:
  address:
    value: {get_attr: [port, fixed_ips, 0, ip_address]}
