openapi: 3.1.0
info:
  title: The punchlog platform protocol
  version: "1"
  description: |
    What a platform serves so that punchlog on an office PC can pair with it. `reference/protocol.md` gives
    the rules, and `protocol-vectors.json` signed examples. Either side ignores fields that it does
    not know. Every answer, errors too, has the header `Punchlog-Time`.
security:
  - signature: []
tags:
  - {name: connector, description: Called by a PC.}
  - {name: handover, description: Taking over from an old agent. A platform may leave these out.}
  - {name: read, description: The hub's API for other programs. It is no part of the protocol.}
paths:
  /v1/time:
    get:
      tags: [connector]
      operationId: time
      summary: The platform's time, which a PC needs before it can sign
      security: []
      responses:
        "200":
          description: The time.
          headers: {Punchlog-Time: {$ref: "#/components/headers/Time"}}
          content:
            application/json:
              schema:
                type: object
                required: [time]
                properties: {time: {$ref: "#/components/schemas/Moment"}}
  /v1/pair:
    post:
      tags: [connector]
      operationId: pair
      summary: Trade a code and a public key for an id
      description: |
        Signed by the key in the body, with `Punchlog-Connector: new`. The same code and key get the
        same answer again. A wrong, used or old code is 404 `bad_code`.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/PairRequest"}}}
      responses:
        "200":
          description: Paired, and not yet confirmed.
          headers: {Punchlog-Time: {$ref: "#/components/headers/Time"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/PairAnswer"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/machines:
    get:
      tags: [connector]
      operationId: machines
      summary: This PC's machines
      responses:
        "200": {$ref: "#/components/responses/MachineList"}
        default: {$ref: "#/components/responses/Error"}
    post:
      tags: [connector]
      operationId: offer
      summary: Offer machines that were added on the PC, and get the list
      description: The platform may add them to the PC's branch. It changes no machine that it has.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [machines]
              properties:
                machines: {type: array, maxItems: 256, items: {$ref: "#/components/schemas/ListedMachine"}}
      responses:
        "200": {$ref: "#/components/responses/MachineList"}
        default: {$ref: "#/components/responses/Error"}
  /v1/punches:
    post:
      tags: [connector]
      operationId: upload
      summary: Upload punches of one machine
      description: |
        Answer 200 only when all are durably stored. 404 `unknown_machine` refuses the machine, also
        for an upload with no punches; 422 refuses a punch. A refused upload stores nothing.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Upload"}}}
      responses:
        "200":
          description: Stored. The two numbers add up to the punches sent.
          headers: {Punchlog-Time: {$ref: "#/components/headers/Time"}}
          content:
            application/json:
              schema:
                type: object
                required: [new, repeats]
                properties:
                  new: {$ref: "#/components/schemas/Count"}
                  repeats: {$ref: "#/components/schemas/Count"}
        default: {$ref: "#/components/responses/Error"}
  /v1/heartbeat:
    post:
      tags: [connector]
      operationId: heartbeat
      summary: Report in
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Beat"}}}
      responses:
        "200":
          description: The activity lines are durably stored.
          headers: {Punchlog-Time: {$ref: "#/components/headers/Time"}}
          content:
            application/json:
              schema:
                type: object
                required: [list_version]
                properties:
                  list_version: {type: string, description: The PC fetches the list if it has another.}
                  logs:
                    type: array
                    description: The heads that the platform now holds.
                    items: {$ref: "#/components/schemas/Head"}
                  compare:
                    type: array
                    description: The machines that the PC is to compare now, as the heartbeat spelt them.
                    items: {type: string}
                  names:
                    type: object
                    description: |
                      The machines whose names the platform takes, as the heartbeat spelt them. Each
                      has the `version` of the list that the platform holds, or an empty string.
                    additionalProperties: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /v1/names:
    post:
      tags: [connector]
      operationId: names
      summary: Send one part of the list of people on one machine
      description: |
        Called only for a machine that a heartbeat's answer has in `names`, so a platform that wants
        no names may leave it out. 404 `unknown_machine` refuses a machine that is not this PC's now.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [machine, names]
              properties:
                machine: {type: string}
                names:
                  type: object
                  description: Names by staff number, to add to those that the platform has.
                  maxProperties: 500
                  additionalProperties: {type: string, maxLength: 200}
                version: {type: string, description: Of the whole list. Only its last part has it.}
                counts:
                  type: object
                  description: |
                    For each of this part's people who is on the machine now: their role, and how many
                    fingers, faces and cards they have. Left out until the PC has counted them.
                  maxProperties: 500
                  additionalProperties:
                    type: array
                    minItems: 4
                    maxItems: 4
                    prefixItems:
                      - enum: [user, enroller, manager, admin]
                      - type: [integer, "null"]
                      - type: [integer, "null"]
                      - type: integer
                is_first: {type: boolean, description: This is the first part of a list that has `counts`.}
      responses:
        "200":
          description: Durably stored.
          headers: {Punchlog-Time: {$ref: "#/components/headers/Time"}}
          content: {application/json: {schema: {type: object}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/compare:
    post:
      tags: [connector]
      operationId: compare
      summary: Compare the punches of one machine that the platform has acknowledged
      description: |
        Called only for a machine that a heartbeat's answer named in `compare`, so a platform that
        never asks may leave it out. `reference/protocol.md` gives the steps.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [machine]
              properties:
                machine: {type: string}
                tallies: {$ref: "#/components/schemas/Tallies"}
                ids:
                  type: object
                  description: At most 5,000 ids, by the day that the machine stamped.
                  propertyNames: {format: date}
                  additionalProperties: {type: array, items: {type: string}}
                is_last: {type: boolean, description: The PC has shown all that it is going to.}
      responses:
        "200":
          description: What differs.
          headers: {Punchlog-Time: {$ref: "#/components/headers/Time"}}
          content:
            application/json:
              schema:
                type: object
                required: [differing, missing]
                properties:
                  differing:
                    $ref: "#/components/schemas/Tallies"
                    description: The platform's own tally of each period in which that is not the PC's.
                  missing: {type: array, items: {type: string}, description: The ids that it lacks.}
                  is_busy: {type: boolean, description: "It says nothing yet, and the PC asks again."}
        default: {$ref: "#/components/responses/Error"}
  /v1/commands:
    get:
      tags: [connector]
      operationId: commands
      summary: The commands that have no result yet, oldest first
      responses:
        "200":
          description: At most 100.
          headers: {Punchlog-Time: {$ref: "#/components/headers/Time"}}
          content:
            application/json:
              schema:
                type: object
                required: [commands]
                properties:
                  commands: {type: array, maxItems: 100, items: {$ref: "#/components/schemas/Command"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/commands/{id}/result:
    post:
      tags: [connector]
      operationId: result
      summary: Report a command's result
      description: It may come twice. The first counts.
      parameters: [{$ref: "#/components/parameters/CommandId"}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Outcome"}}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/commands/{id}/export:
    put:
      tags: [connector]
      operationId: export
      summary: Send the file that an export command asked for, before its result
      parameters: [{$ref: "#/components/parameters/CommandId"}]
      requestBody:
        required: true
        description: At most 64 MiB.
        content: {application/zip: {}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/legacy/import:
    post:
      tags: [handover]
      operationId: importLegacy
      summary: Copy an old agent's settings into the fleet, in one step
      description: Once for each connector. A second is 409 `already_imported`.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/LegacyImport"}}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/legacy/retire-check:
    post:
      tags: [handover]
      operationId: checkRetirement
      summary: Ask whether the old agent may stop
      description: "`handover/ending.md` gives the rules. When in doubt, the answer is no."
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/RetireCheck"}}}
      responses:
        "200":
          description: The verdict.
          headers: {Punchlog-Time: {$ref: "#/components/headers/Time"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Verdict"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/legacy/retired:
    post:
      tags: [handover]
      operationId: tellRetired
      summary: Say that the old agent has stopped
      description: It may come twice. An agent that this PC has not named is 404 `unknown_agent`.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Retired"}}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/legacy/report:
    post:
      tags: [handover]
      operationId: reportAsOldAgent
      summary: An old agent's own report, and its punches
      description: |
        401 `unknown_agent` unless a confirmed PC has named that ID and token, and 409 `shared_id` if
        two have. 422 `bad_punch` refuses the whole report.
      security: [{token: []}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/AgentReport"}}}
      responses:
        "200":
          description: Durably stored, but for the punches of machines that are not its PC's.
          headers: {Punchlog-Time: {$ref: "#/components/headers/Time"}}
          content:
            application/json:
              schema:
                type: object
                required: [not_taken]
                properties: {not_taken: {type: array, items: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /api/punches:
    get:
      tags: [read]
      operationId: readPunches
      summary: A company's punches, in the order in which they reached the hub
      description: |
        409 `stale_cursor` means that the hub was restored, or has lost part of a log, since it gave
        that cursor. Start again with no `after`, and drop each punch whose `id` you have.
      security: [{token: []}]
      parameters:
        - {name: after, in: query, schema: {type: string}, description: "`next` of the last answer."}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}}
      responses:
        "200":
          description: A page. An empty one means that there is no more for now.
          content:
            application/json:
              schema:
                type: object
                required: [punches, next]
                properties:
                  punches:
                    type: array
                    items:
                      allOf:
                        - {$ref: "#/components/schemas/Punch"}
                        - {type: object, required: [machine], properties: {machine: {type: string}}}
                  next: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /api/punches.csv:
    get:
      tags: [read]
      operationId: downloadPunches
      summary: A company's punches of some days, as CSV
      security: [{token: []}]
      parameters:
        - {name: from, in: query, schema: {type: string, format: date}}
        - {name: to, in: query, schema: {type: string, format: date}}
        - {name: branch, in: query, schema: {type: string}}
        - {name: machine, in: query, schema: {type: string}}
        - {name: staff, in: query, schema: {type: string}}
      responses:
        "200":
          description: The file. If it lacks anything, its name is `punches-incomplete.csv`.
          headers:
            Punchlog-Missing:
              description: How many entries `/api/missing` has for the same parameters.
              schema: {$ref: "#/components/schemas/Count"}
          content: {text/csv: {}}
        default: {$ref: "#/components/responses/Error"}
  /api/missing:
    get:
      tags: [read]
      operationId: readMissing
      summary: What a company's punches of some days lack
      security: [{token: []}]
      parameters:
        - {name: from, in: query, schema: {type: string, format: date}}
        - {name: to, in: query, schema: {type: string, format: date}}
        - {name: branch, in: query, schema: {type: string}}
        - {name: machine, in: query, schema: {type: string}}
        - {name: staff, in: query, schema: {type: string}, description: It does not narrow the answer.}
      responses:
        "200":
          description: An empty list means that nothing is known to be missing.
          content:
            application/json:
              schema:
                type: object
                required: [missing]
                properties:
                  missing:
                    type: array
                    items:
                      type: object
                      required: [machine, kind, message]
                      properties:
                        machine: {type: string}
                        kind: {enum: [not_read, older, due, gap, held, parked, queued, not_sent, lost]}
                        message: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /api/machines:
    get:
      tags: [read]
      operationId: readMachines
      summary: A company's machines
      security: [{token: []}]
      responses:
        "200":
          description: All of them, retired ones too.
          content:
            application/json:
              schema:
                type: object
                required: [machines]
                properties:
                  machines:
                    type: array
                    items:
                      type: object
                      required: [serial, name, branch, is_active, last_contact, read_to]
                      properties:
                        serial: {type: string}
                        name: {type: string}
                        branch: {type: string}
                        is_active: {type: boolean}
                        last_contact: {$ref: "#/components/schemas/MaybeMoment"}
                        read_to: {$ref: "#/components/schemas/MaybeMoment"}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    signature:
      type: apiKey
      in: header
      name: Punchlog-Signature
      description: |
        The base64 Ed25519 signature of five lines: method, path, timestamp, nonce, and the hex
        SHA-256 of the body. It goes with the headers `Punchlog-Connector`, `Punchlog-Timestamp`
        (Unix seconds, perhaps with a fraction) and `Punchlog-Nonce` (16 to 64 of A-Z a-z 0-9 _ -).
    token: {type: http, scheme: bearer}
  headers:
    Time:
      required: true
      description: The platform's time, to the millisecond or better.
      schema: {$ref: "#/components/schemas/Moment"}
  parameters:
    CommandId: {name: id, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
  responses:
    Done:
      description: Stored.
      headers: {Punchlog-Time: {$ref: "#/components/headers/Time"}}
      content: {application/json: {schema: {type: object}}}
    MachineList:
      description: The list.
      headers: {Punchlog-Time: {$ref: "#/components/headers/Time"}}
      content:
        application/json:
          schema:
            type: object
            required: [version, machines]
            properties:
              version: {type: string, description: Changes whenever anything but `read_to` does.}
              machines: {type: array, items: {$ref: "#/components/schemas/ListedMachine"}}
              dropped:
                type: array
                description: Serials that were this PC's. It stops reading them, whatever its own file says.
                items: {type: string}
    Error:
      description: "`reference/protocol.md` lists the codes, and what a PC does about each."
      headers:
        Punchlog-Time: {$ref: "#/components/headers/Time"}
        Retry-After: {schema: {type: integer}}
      content:
        application/json:
          schema:
            type: object
            required: [code]
            properties:
              code: {$ref: "#/components/schemas/Id"}
              message: {type: string}
  schemas:
    Id: {type: string, pattern: "^[A-Za-z0-9_-]{1,64}$"}
    Count: {type: integer, minimum: 0}
    Moment: {type: string, format: date-time}
    MaybeMoment: {type: [string, "null"], format: date-time}
    PairRequest:
      type: object
      required: [code, public_key]
      properties:
        code: {type: string, pattern: "^([0-9]{6}|[0-9]{20})$"}
        public_key: {type: string, contentEncoding: base64, description: Its 32 bytes.}
        name: {type: string}
        version: {type: string}
        system: {type: string}
    PairAnswer:
      type: object
      required: [connector]
      properties:
        connector: {$ref: "#/components/schemas/Id"}
        company: {type: string}
        branch: {type: string}
    ListedMachine:
      type: object
      description: But for the last three, these are the keys of a `[[machine]]` in punchlog.toml.
      required: [serial, brand]
      properties:
        serial: {type: string}
        brand: {enum: [zkteco, hikvision, dahua, adms, sintech, file]}
        name: {type: string}
        zone: {type: string}
        host: {type: string}
        port: {type: [integer, "null"], minimum: 1, maximum: 65535}
        username: {type: string}
        password: {type: string}
        read_every: {type: number, minimum: 1, maximum: 86400, default: 60}
        set_clock: {type: boolean, default: true}
        udp: {type: boolean, default: false}
        swap_status: {type: boolean, default: false}
        https: {type: boolean, default: false}
        since: {$ref: "#/components/schemas/MaybeMoment", description: Its punches are wanted from here.}
        read_to: {$ref: "#/components/schemas/MaybeMoment", description: The platform has all before this.}
        held:
          type: array
          description: Stamps that the machine's earlier PCs held for its clock. This PC holds them too.
          items:
            type: object
            required: [first, last, shift]
            properties:
              first: {$ref: "#/components/schemas/WallTime"}
              last: {$ref: "#/components/schemas/WallTime"}
              shift: {type: integer, description: "The correction that was suggested, in seconds."}
    Punch:
      type: object
      required: [id, staff, time, status, verify]
      properties:
        id: {type: string, pattern: "^p[0-9a-f]{32}$"}
        staff: {type: string, minLength: 1, maxLength: 64}
        time: {type: string, description: The machine's wall clock, with its zone's offset.}
        status: {$ref: "#/components/schemas/Count"}
        verify: {$ref: "#/components/schemas/Count"}
        original_time: {type: string, description: "What the machine stamped, if its time was corrected."}
        occurrence:
          type: integer
          minimum: 1
          default: 1
          description: 2 for the machine's second punch with this staff number, stamp and status, and so on.
    Upload:
      type: object
      required: [id, machine, punches]
      properties:
        id: {$ref: "#/components/schemas/Id", description: The same when a batch is sent again.}
        machine: {type: string}
        historical: {type: boolean, description: They are over 20 hours old.}
        punches: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/Punch"}}
    Tallies:
      type: object
      description: |
        By period, which is empty for all time, or a month, or a day. A tally is the number of
        punches, and the sum modulo 2^64 of the first 16 hex digits of their ids.
      maxProperties: 5000
      propertyNames: {pattern: "^([0-9]{4}-[0-9]{2}(-[0-9]{2})?)?$"}
      additionalProperties:
        type: array
        minItems: 2
        maxItems: 2
        prefixItems: [{$ref: "#/components/schemas/Count"}, {type: string, pattern: "^[0-9a-f]{16}$"}]
    Head:
      type: object
      required: [machine, line, sum]
      properties:
        machine: {type: string, description: Empty for the PC's own log.}
        line: {$ref: "#/components/schemas/Count"}
        sum: {type: string}
        known:
          type: object
          description: The line that the platform's last answer named, as the PC's log has it now.
          required: [line, sum]
          properties: {line: {$ref: "#/components/schemas/Count"}, sum: {type: string}}
    Beat:
      type: object
      required: [version]
      properties:
        version: {type: string}
        ok: {type: boolean}
        machines:
          type: array
          maxItems: 1000
          items:
            type: object
            required: [serial]
            properties:
              serial: {type: string}
              name: {type: string}
              brand: {type: string}
              zone: {type: string}
              active: {type: boolean}
              recorded: {$ref: "#/components/schemas/Count"}
              queued: {$ref: "#/components/schemas/Count"}
              delivered: {$ref: "#/components/schemas/Count"}
              parked: {$ref: "#/components/schemas/Count"}
              held: {$ref: "#/components/schemas/Count"}
              dismissed: {$ref: "#/components/schemas/Count"}
              unreadable: {$ref: "#/components/schemas/Count"}
              older: {$ref: "#/components/schemas/Count"}
              watermark: {type: [string, "null"]}
              last_read: {$ref: "#/components/schemas/MaybeMoment"}
              complete_to:
                $ref: "#/components/schemas/MaybeMoment"
                description: No punch before this is unread, queued, parked, held or in a gap that nobody has accepted.
              failures: {$ref: "#/components/schemas/Count"}
              clock_skew: {type: [integer, "null"]}
              people: {$ref: "#/components/schemas/PeopleStatus"}
              error:
                type: [object, "null"]
                required: [kind]
                properties:
                  kind: {type: string}
                  message: {type: string}
                  since: {$ref: "#/components/schemas/MaybeMoment"}
        problems:
          type: array
          items:
            type: object
            required: [kind, message]
            properties:
              kind: {type: string}
              message: {type: string}
              machine: {type: [string, "null"]}
        waiting:
          type: array
          description: Parked and held punches, grouped by machine and reason.
          maxItems: 200
          items:
            type: object
            required: [machine, state, reason, count, first, last]
            properties:
              machine: {type: string}
              state: {enum: [parked, held]}
              reason: {type: string}
              count: {$ref: "#/components/schemas/Count"}
              first: {type: string}
              last: {type: string}
              punches:
                type: array
                description: Staff number and time, of the first 20.
                items: {type: array, items: {type: string}, minItems: 2, maxItems: 2}
              episode: {$ref: "#/components/schemas/Count"}
              shift: {type: integer, description: "The suggested correction, in seconds."}
              margin: {$ref: "#/components/schemas/Count", description: By how many seconds that may be out.}
              awaits_measure:
                type: boolean
                description: The machine's next punches should settle them, so nobody is needed yet.
        missing:
          type: array
          description: |
            Stretches of time of which punches may be missing. The list replaces the last one, and
            is left out while it is unchanged. `reference/protocol.md` gives the causes.
          items:
            type: object
            required: [machine, cause]
            properties:
              machine: {type: string}
              cause: {type: string}
              first: {type: string, description: "A day or a time on the machine's clock. Left out, that end is open."}
              last: {type: string, description: The same.}
              accepted: {type: boolean, description: A person has accepted the gap.}
        activity:
          type: array
          maxItems: 500
          items:
            type: object
            required: [at, text]
            properties:
              at: {$ref: "#/components/schemas/Moment"}
              text: {type: string}
              machine: {type: [string, "null"]}
        logs: {type: array, items: {$ref: "#/components/schemas/Head"}}
        proxy: {enum: [direct, fixed]}
        upstream_error:
          type: [object, "null"]
          properties: {kind: {type: string}, at: {$ref: "#/components/schemas/Moment"}}
        networks: {type: object, description: "The PC's adapters, VPN capture and isolation. No addresses."}
        can_compare: {type: boolean, description: The PC acts on `compare` in the answer.}
        can_write_people: {type: boolean, description: The PC knows the commands on people.}
    PeopleStatus:
      type: object
      description: The backup of a machine's people, and the changes that wait. Left out if there is neither.
      required: []
      properties:
        is_backup_on: {type: boolean}
        backed_up_at: {$ref: "#/components/schemas/Moment"}
        backup:
          type: object
          properties:
            people: {$ref: "#/components/schemas/Count"}
            fingers: {$ref: "#/components/schemas/Count"}
            faces: {$ref: "#/components/schemas/Count"}
            lost: {$ref: "#/components/schemas/Count", description: How many of them the machine has lost.}
        waiting: {$ref: "#/components/schemas/Count"}
        changes:
          type: array
          description: The first of those that wait.
          maxItems: 20
          items:
            type: object
            required: [at, kind, people]
            properties:
              at: {$ref: "#/components/schemas/Moment"}
              kind: {enum: [add, change, remove, restore]}
              people: {$ref: "#/components/schemas/Count"}
              staff: {type: string, description: The number of the first of them.}
        failure: {type: string, description: The kind of the failure that holds them up.}
    CommandPerson:
      type: object
      required: []
      properties:
        numbers:
          type: object
          description: By serial, their number on each machine to write to, and on a copy's source.
          additionalProperties: {type: string}
        name: {$ref: "#/components/schemas/Short"}
        names: {type: array, items: {$ref: "#/components/schemas/Short"}, description: Other names that machines may have for them.}
        role: {enum: [user, admin]}
        sets_name: {type: boolean, description: Write `name` over the one that the machine has.}
        forget: {type: array, items: {type: string}, description: "For a removal: every backup on the PC is to forget them, under any of these numbers."}
    Command:
      type: object
      required: [id, kind]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        kind:
          enum: [sync, search, set_clock, backfill, find, retry_parked, release_held, list_waiting, accept_gaps, resend, doctor, export,
            add_person, change_person, remove_person, copy_person, count_users, back_up_machine, stop_backup, restore_machine,
            cancel_changes, clear_log]
        by: {type: string}
        machine: {type: string}
        first_day: {type: string, format: date}
        last_day: {type: string, format: date}
        episode: {$ref: "#/components/schemas/Count"}
        shift: {type: integer, description: In seconds.}
        force: {type: boolean, description: A person has confirmed a shift that is far from the suggestion.}
        first_time:
          type: string
          description: |
            The first punch's true time with its UTC offset, beside the `shift` that gives it. It is
            needed only in the hour that daylight saving repeats.
        further: {type: boolean}
        anonymise: {type: boolean}
        group: {type: string, description: The platform's own name for the plans and writes of one request. A PC ignores it.}
        dry_run: {type: boolean, description: Only answer with the plan.}
        person: {$ref: "#/components/schemas/CommandPerson"}
        source: {type: string, description: "The machine to copy from, or whose backup to restore."}
        forget_lost: {type: boolean}
    Outcome:
      type: object
      required: [ok]
      properties:
        ok: {type: boolean}
        lines: {type: array, items: {type: string}}
        data: {type: object}
    Short: {type: string, maxLength: 200}
    AgentId: {type: string, maxLength: 1024}
    TokenHash: {$ref: "#/components/schemas/Short", description: The hex SHA-256 of the agent's token.}
    WallTime: {type: string, pattern: '^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d$', description: On the machine's clock.}
    Byte: {type: integer, minimum: 0, maximum: 255}
    Watermarks:
      type: object
      description: By serial, the time of the last punch that the old agent read.
      maxProperties: 256
      additionalProperties: {$ref: "#/components/schemas/WallTime"}
    LegacyImport:
      type: object
      required: [machines]
      properties:
        agent: {$ref: "#/components/schemas/AgentId"}
        token_sha256: {$ref: "#/components/schemas/TokenHash"}
        machines:
          type: array
          maxItems: 256
          items:
            type: object
            required: []
            properties:
              serial: {$ref: "#/components/schemas/Short"}
              mac: {$ref: "#/components/schemas/Short"}
              vendor: {$ref: "#/components/schemas/Short"}
              host: {$ref: "#/components/schemas/Short"}
              port: {type: [integer, "null"]}
              username: {$ref: "#/components/schemas/Short"}
              password: {$ref: "#/components/schemas/Short", description: "For ZKTeco, the comm key."}
              udp: {type: boolean}
              swap_status: {type: boolean}
    Waits:
      type: array
      description: Reasons to leave the old agent on.
      items:
        type: object
        required: [kind]
        properties:
          kind:
            enum: [untrusted, unreadable, no_id, shared_id, unsupported, clears, differs, not_adopted,
              no_serial, unread, new, failing, no_platform, unanswered, no_report, old_report, pending,
              no_service, stopping, service_refused]
          serial: {$ref: "#/components/schemas/Short"}
          setting: {$ref: "#/components/schemas/Short"}
    Report:
      type: object
      required: [pending]
      properties:
        pending: {$ref: "#/components/schemas/Count", description: "Read, and delivered neither before nor with this."}
        watermarks: {$ref: "#/components/schemas/Watermarks"}
        failing: {type: array, maxItems: 256, items: {type: string}, description: Serials that it cannot read.}
        is_running: {type: boolean, default: true}
    Habits:
      type: object
      description: How Frappe's tool writes to its site. Whoever follows it must do the same.
      required: [site, machines]
      properties:
        site: {$ref: "#/components/schemas/Short", description: "`frappe`, a space, and its host."}
        machines:
          type: object
          maxProperties: 256
          additionalProperties:
            type: object
            required: []
            properties:
              direction: {enum: [in, out, status, none], default: none}
              in_statuses: {type: array, items: {$ref: "#/components/schemas/Byte"}, default: [0, 4]}
              out_statuses: {type: array, items: {$ref: "#/components/schemas/Byte"}, default: [1, 5]}
              device_id: {type: string}
              latitude: {type: number}
              longitude: {type: number}
        shifts:
          type: object
          description: Each shift's serials.
          maxProperties: 256
          additionalProperties: {type: array, items: {type: string}}
    RetireCheck:
      type: object
      required: [agent, machines]
      properties:
        agent: {$ref: "#/components/schemas/AgentId"}
        token_sha256: {$ref: "#/components/schemas/TokenHash"}
        machines:
          type: object
          description: |
            How this PC covers each of the agent's machines. `read`: for 30 minutes. `new`: for less.
            `failing`: for that long, but its last read failed.
          maxProperties: 256
          additionalProperties: {enum: [read, relay, new, failing, unread]}
        objections: {$ref: "#/components/schemas/Waits"}
        report: {$ref: "#/components/schemas/Report", description: "For Frappe's tool, made from its files."}
        habits: {$ref: "#/components/schemas/Habits"}
    Verdict:
      type: object
      required: [ready]
      properties:
        ready: {type: boolean}
        waits: {$ref: "#/components/schemas/Waits"}
        is_live: {type: boolean, default: true, description: Whether the agent may still be running.}
        watermarks: {$ref: "#/components/schemas/Watermarks"}
    Retired:
      type: object
      required: [agent, stopped]
      properties: {agent: {$ref: "#/components/schemas/AgentId"}, stopped: {const: true}}
    AgentReport:
      type: object
      required: [agent, report]
      properties:
        agent: {$ref: "#/components/schemas/AgentId"}
        report: {$ref: "#/components/schemas/Report"}
        punches:
          type: array
          maxItems: 1000
          items:
            type: object
            required: [machine, staff, time, status]
            properties:
              machine: {$ref: "#/components/schemas/Short"}
              staff: {type: string, minLength: 1, maxLength: 64}
              time: {$ref: "#/components/schemas/WallTime"}
              status: {$ref: "#/components/schemas/Byte"}
              verify: {$ref: "#/components/schemas/Byte"}
