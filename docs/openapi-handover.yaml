openapi: 3.1.0
info: {title: 'punchlog: the handover from an old agent', version: '1'}
paths:
  /v1/legacy/import:
    post:
      operationId: importLegacy
      summary: Copy an old agent's settings into the fleet, once for each connector
      security:
      - signature: []
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/LegacyImport'}
      responses:
        '200':
          description: Applied, in one step.
          content:
            application/json:
              schema: {type: object}
        '400':
          description: '`bad_request`: as with over 256 entries.'
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Error'}
        '409':
          description: '`already_imported`'
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Error'}
  /v1/legacy/retire-check:
    post:
      operationId: checkRetirement
      summary: Ask whether the old agent may stop
      security:
      - signature: []
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/RetireCheck'}
      responses:
        '200':
          description: The verdict.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Verdict'}
        '400':
          description: '`bad_request`'
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Error'}
  /v1/legacy/retired:
    post:
      operationId: tellRetired
      summary: Say that the old agent has stopped
      security:
      - signature: []
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Retired'}
      responses:
        '200':
          description: It is marked as replaced. A repeat changes nothing.
          content:
            application/json:
              schema: {type: object}
        '400':
          description: '`bad_request`: `stopped` is not exactly true.'
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Error'}
        '404':
          description: '`unknown_agent`'
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Error'}
  /v1/legacy/report:
    post:
      operationId: reportAsOldAgent
      summary: An old agent's own report, and its punches
      security:
      - agentToken: []
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/AgentReport'}
      responses:
        '200':
          description: Saved, after fsync. `not_taken` lists machines that are not its PC's.
          content:
            application/json:
              schema:
                type: object
                properties:
                  not_taken:
                    type: array
                    items: {type: string}
        '401':
          description: '`unknown_agent`: no confirmed PC has named that ID and token.'
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Error'}
        '409':
          description: '`shared_id`: two have.'
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Error'}
        '422':
          description: '`bad_punch`'
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Error'}
components:
  securitySchemes:
    signature: {type: apiKey, in: header, name: punchlog-signature}
    agentToken: {type: http, scheme: bearer}
  schemas:
    LegacyImport:
      type: object
      properties:
        machines:
          type: array
          items: {$ref: '#/components/schemas/OldMachine'}
          maxItems: 256
        agent: {type: string, maxLength: 1024, default: ''}
        token_sha256: {type: string, maxLength: 200, default: '', description: 'In hex, of the token with
            which the agent reports.'}
      required: [machines]
    OldMachine:
      description: One entry of an old agent's settings. For ZKTeco, `password` is the comm key.
      type: object
      properties:
        serial: {type: string, maxLength: 200, default: ''}
        mac: {type: string, maxLength: 200, default: ''}
        vendor: {type: string, maxLength: 200, default: ''}
        host: {type: string, maxLength: 200, default: ''}
        port:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
        username: {type: string, maxLength: 200, default: ''}
        password: {type: string, maxLength: 200, default: ''}
        udp: {type: boolean, default: false}
        swap_status: {type: boolean, default: false}
      required: []
    RetireCheck:
      type: object
      properties:
        agent: {type: string, maxLength: 1024}
        machines:
          type: object
          propertyNames: {maxLength: 200}
          additionalProperties:
            enum: [failing, new, read, relay, unread]
          maxProperties: 256
          description: 'Each of the agent''s machines, and how this PC covers it. `read`: for 30 minutes.
            `new`: for less. `failing`: for that long, but its last read failed.'
        objections:
          type: array
          items: {$ref: '#/components/schemas/Wait'}
          default: []
        token_sha256: {type: string, maxLength: 200, default: ''}
        report:
          anyOf:
          - {$ref: '#/components/schemas/Report'}
          - {type: 'null'}
          default: null
          description: Only for Frappe's tool, which sends none itself.
        habits:
          anyOf:
          - {$ref: '#/components/schemas/Habits'}
          - {type: 'null'}
          default: null
          description: Only for Frappe's tool.
      required: [agent, machines]
    Wait:
      description: A reason to leave the old agent on.
      type: object
      properties:
        kind:
          enum: [clears, differs, failing, new, no_id, no_platform, no_report, no_serial, no_service,
            not_adopted, old_report, pending, service_refused, shared_id, stopping, unanswered, unread,
            unreadable, unsupported, untrusted]
        serial: {type: string, maxLength: 200, default: ''}
        setting: {type: string, maxLength: 200, default: ''}
      required: [kind]
    Report:
      description: Where an old agent stands.
      type: object
      properties:
        pending: {type: integer, minimum: 0, description: 'Punches that it has read, and has delivered
            neither before nor with this report.'}
        watermarks:
          type: object
          propertyNames: {maxLength: 200}
          additionalProperties: {type: string, pattern: '^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d$'}
          maxProperties: 256
          default: {}
          description: Serial to the time, on that machine's clock, of the last punch that it read.
        failing:
          type: array
          items: {type: string, maxLength: 200}
          maxItems: 256
          default: []
          description: The serials that it cannot read.
        is_running: {type: boolean, default: true, description: False in a report that a PC made from
            the files of a tool that has gone quiet.}
      required: [pending]
    Habits:
      description: How the Frappe tool writes to its site. Whoever follows it must do the same.
      type: object
      properties:
        site: {type: string, maxLength: 200}
        machines:
          type: object
          propertyNames: {maxLength: 200}
          additionalProperties: {$ref: '#/components/schemas/FrappeMachine'}
          maxProperties: 256
        shifts:
          type: object
          propertyNames: {maxLength: 200}
          additionalProperties:
            type: array
            items: {type: string, maxLength: 200}
          maxProperties: 256
          default: {}
      required: [site, machines]
    FrappeMachine:
      description: How one machine's punches become check-ins.
      type: object
      properties:
        direction:
          enum: [in, none, out, status]
          default: none
        in_statuses:
          type: array
          items: {type: integer, minimum: 0, maximum: 255}
          default: [0, 4]
        out_statuses:
          type: array
          items: {type: integer, minimum: 0, maximum: 255}
          default: [1, 5]
        device_id: {type: string, default: ''}
        latitude:
          anyOf:
          - {type: number, minimum: -90, maximum: 90}
          - {type: 'null'}
          default: null
        longitude:
          anyOf:
          - {type: number, minimum: -180, maximum: 180}
          - {type: 'null'}
          default: null
        staff_prefix: {type: string, default: ''}
        staff_map:
          type: object
          additionalProperties: {type: string}
          default: {}
        double_tap_seconds:
          anyOf:
          - {type: integer, minimum: 0, maximum: 3600}
          - {type: 'null'}
          default: null
      required: []
      additionalProperties: false
    Verdict:
      type: object
      properties:
        ready: {type: boolean}
        waits:
          type: array
          items: {$ref: '#/components/schemas/Wait'}
          default: []
        is_live: {type: boolean, default: true, description: 'Whether the agent seems to be running. When
            in doubt, true.'}
        watermarks:
          type: object
          propertyNames: {maxLength: 200}
          additionalProperties: {type: string, pattern: '^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d$'}
          default: {}
      required: [ready]
    Retired:
      type: object
      properties:
        agent: {type: string, maxLength: 1024}
        stopped: {const: true}
      required: [agent, stopped]
    AgentReport:
      description: As the installed agent sends it.
      type: object
      properties:
        agent: {type: string, maxLength: 1024}
        report: {$ref: '#/components/schemas/Report'}
        punches:
          type: array
          items: {$ref: '#/components/schemas/OldPunch'}
          maxItems: 1000
          default: []
      required: [agent, report]
    OldPunch:
      type: object
      properties:
        machine: {type: string, maxLength: 200}
        staff: {type: string, maxLength: 200}
        time: {type: string, pattern: '^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d$'}
        status: {type: integer, minimum: 0, maximum: 255}
        verify: {type: integer, minimum: 0, maximum: 255, default: 0}
      required: [machine, staff, time, status]
    Error:
      type: object
      required: [code]
      properties:
        code: {type: string}
        message: {type: string}
