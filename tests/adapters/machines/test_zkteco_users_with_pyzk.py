"""Stock pyzk reads the people whom we wrote, and we read those whom it wrote."""

import pytest
from zk.finger import Finger

from punchlog.adapters.simulators.zkteco.users import sample_finger
from tests.adapters.machines.test_zkteco_simulator import stock_client
from tests.adapters.machines.test_zkteco_users import LINKS, SIZES, person, read, staffed, write

# pyzk leaves sockets unclosed.
pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore::ResourceWarning")]


@SIZES
@LINKS
async def test_pyzk_reads_what_we_wrote(size, udp):
    office = staffed(*size, udp=udp)
    await write(office, person("40", "Zoë", duress=[1], role="manager", pin="007", cards=("99",)))
    with stock_client(office, udp) as client:
        user, fingers = client.get_users()[-1], client.get_templates()
    assert (user.user_id, user.name, user.privilege) == ("40", "Zoë", 6)
    assert (user.password, user.card) == ("007", 99)
    assert [(f.fid, f.valid, f.template) for f in fingers if f.uid == user.uid] == [
        (0, 1, sample_finger("40", 0)),
        (1, 3, sample_finger("40", 1)),
    ]


@SIZES
@LINKS
async def test_we_read_what_pyzk_wrote(size, udp):
    office, wanted = staffed(*size, udp=udp), person("40")
    with stock_client(office, udp) as client:
        client.get_users()
        client.set_user(name="Zoë", privilege=14, password="007", user_id="40", card=99)
        user = client.get_users()[-1]
        fingers = [Finger(user.uid, each.index, 1, each.data) for each in wanted.templates]
        client.save_user_template(user, fingers)
        client.delete_user(user_id="2")
        people = await read(office)
    new = people["40"]
    assert (new.name, new.role, new.pin, new.cards) == ("Zoë", "admin", "007", ("99",))
    assert (new.templates, list(people)) == (wanted.templates, ["1", "40"])


async def test_the_simulator_lets_a_careless_write_replace_the_administrator():
    office = staffed()
    boss = (await read(office))["1"]
    with stock_client(office) as client:
        client.set_user(name="Newcomer", user_id="40")
        people = await read(office)
    assert (list(people), people["40"].templates) == (["2", "40"], boss.templates)
