"""A template that keeps akelb's contract, in which plain values stand in for servers."""

TEMPLATE = """\
heat_template_version: 2021-04-16
parameters:
  vip: {type: comma_delimited_list}
  cluster: {type: string}
  ingress: {type: string}
  count: {type: number}
  prefix: {type: string, default: "192.0.2.1", description: "VM N has the address PREFIX + N."}
  fail_at: {type: number, default: -1, description: "A creation or an update to this count fails."}
  slow_at: {type: number, default: -1, description: "A creation or an update to this count takes `delay`."}
  delay: {type: number, default: 3600, description: Seconds.}
conditions:
  fails: {equals: [{get_param: count}, {get_param: fail_at}]}
  slow: {equals: [{get_param: count}, {get_param: slow_at}]}
resources:
  trouble:
    type: OS::Heat::TestResource
    properties:
      fail: {if: [fails, true, false]}
      action_wait_secs:
        create: {if: [slow, {get_param: delay}, 0]}
        update: {if: [slow, {get_param: delay}, 0]}
        delete: 0
  vms:
    type: OS::Heat::ResourceGroup
    depends_on: trouble
    properties:
      count: {get_param: count}
      resource_def:
        type: OS::Heat::Value
        properties:
          value: {list_join: ["", [{get_param: prefix}, "%index%"]]}
outputs:
  addresses:
    value: {get_attr: [vms, value]}
"""
