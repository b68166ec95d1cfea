"""Who could have written a file: on Windows' descriptors as text, and on real files here."""

import os
import stat

import pytest

from punchlog.adapters.host.descriptor import EVERYONE, Act, private_sddl, strangers
from punchlog.adapters.host.trust import distrust, distrust_mode, distrust_tree

USER = "S-1-5-21-11-22-33-1001"
INSTALLER = "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464"
ADMINS = "(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)"
DRIVE = (
    f"O:{INSTALLER}G:{INSTALLER}D:PAI(A;OICIIO;SDGXGWGR;;;AU)(A;;LC;;;AU){ADMINS}"
    "(A;OICI;0x1200a9;;;BU)"
)
PROGRAM_DATA = f"O:SYG:SYD:PAI(A;OICIIO;GA;;;CO){ADMINS}(A;OICI;0x1200a9;;;BU)(A;CI;DCLCRPCR;;;BU)"
PROGRAM_FILES = (
    f"O:BAD:AI(A;ID;FA;;;{INSTALLER})(A;OICIIOID;GA;;;CO){ADMINS}(A;ID;0x1200a9;;;BU)"
    "(A;OICIIOID;GXGR;;;BU)(A;ID;0x1200a9;;;AC)(A;ID;0x1200a9;;;S-1-15-2-2)"
)
# What a folder made in C:\ inherits.
BELOW_DRIVE = f"O:BAD:AI{ADMINS}(A;ID;0x1301bf;;;AU)(A;OICIIOID;SDGXGWGR;;;AU)"


@pytest.mark.parametrize(
    ("sddl", "act", "expected"),
    [
        (private_sddl(), Act.WRITE, []),
        (private_sddl(), Act.READ, []),
        (f"O:BAD:P{ADMINS}(A;OICI;FA;;;OW)", Act.WRITE, []),
        ("O:SYD:", Act.WRITE, []),
        (DRIVE, Act.REPLACE_CONTENTS, []),
        (DRIVE, Act.WRITE, ["AU"]),
        (PROGRAM_DATA, Act.REPLACE, []),
        (PROGRAM_DATA, Act.WRITE, ["BU"]),
        (PROGRAM_FILES, Act.WRITE, []),
        (PROGRAM_FILES, Act.READ, ["BU"]),
        (BELOW_DRIVE, Act.REPLACE, ["AU"]),
        (BELOW_DRIVE, Act.REPLACE_CONTENTS, []),
        # An owner can undo any list.
        (f"O:{USER}D:P{ADMINS}", Act.WRITE, [USER]),
        (f"O:{USER}D:P{ADMINS}", Act.REPLACE, [USER]),
        # WD is Everyone as an account, and "change the list" as a right.
        (f"O:BAD:{ADMINS}(A;;WD;;;BU)", Act.REPLACE, ["BU"]),
        (f"O:BAD:{ADMINS}(A;;FR;;;WD)", Act.WRITE, []),
        (f"O:BAD:{ADMINS}(A;;FW;;;WD)", Act.WRITE, [EVERYONE]),
        (f"O:BAD:{ADMINS}(A;;WO;;;{USER})", Act.REPLACE, [USER]),
        (f"O:BAD:{ADMINS}(A;;DT;;;BU)", Act.REPLACE_CONTENTS, ["BU"]),
        (f"O:BAD:{ADMINS}(A;;0x4;;;BU)", Act.WRITE, ["BU"]),
        (f"O:BAD:{ADMINS}(A;OIIO;GW;;;BU)", Act.WRITE, ["BU"]),
        (f"O:BAD:{ADMINS}(A;OIIO;GA;;;BU)", Act.REPLACE, []),
        (f"O:BAD:{ADMINS}(A;CIOI;GA;;;BU)", Act.REPLACE, ["BU"]),
        (f"O:BAD:(D;;FA;;;BU){ADMINS}", Act.WRITE, []),
        (f"O:BAD:{ADMINS}(A;;FA;;;BU)(D;;FA;;;BU)", Act.WRITE, ["BU"]),
        (f'O:BAD:(XA;;FA;;;BU;(@User.Title=="HR")){ADMINS}', Act.WRITE, ["BU"]),
        (f"O:BAD:{ADMINS}(A;;ZZ;;;BU)", Act.WRITE, ["BU"]),
    ],
)
def test_who_a_descriptor_lets_in(sddl, act, expected):
    assert strangers(sddl, act) == expected


@pytest.mark.parametrize(
    "sddl", ["", "O:BA", "O:BAD:NO_ACCESS_CONTROL", f"D:{ADMINS}", f"O:BAD:{ADMINS}(nonsense)"]
)
def test_no_list_or_one_that_cannot_be_read_lets_everyone_in(sddl):
    assert strangers(sddl, Act.WRITE) == [EVERYONE]


def test_a_users_own_folder_is_sound_for_that_user_alone():
    assert strangers(private_sddl(USER), Act.WRITE, [USER]) == []
    assert strangers(private_sddl(USER), Act.WRITE) == [USER]


@pytest.mark.parametrize(
    ("uid", "mode", "act", "expected"),
    [
        (0, 0o644, Act.WRITE, None),
        (1000, 0o600, Act.WRITE, "belongs to another user"),
        (0, 0o664, Act.WRITE, "can be changed by other users"),
        (0, 0o757, Act.REPLACE, "can be changed by other users"),
        (0, 0o1777, Act.REPLACE, None),
        (0, 0o1777, Act.WRITE, "can be changed by other users"),
        (1000, stat.S_IFLNK | 0o777, Act.REPLACE, "belongs to another user"),
    ],
)
def test_owner_and_mode(uid, mode, act, expected):
    assert distrust_mode(uid, 1000, mode, act) == expected


def test_each_folder_on_the_way_counts_also_behind_a_link(tmp_path):
    (agent := tmp_path / "agent").mkdir(0o755)
    (file := agent / "settings.json").touch(0o644)
    (link := tmp_path / "link").symlink_to("agent/settings.json")
    assert distrust(file, or_us=True) == distrust(link, or_us=True) == ""
    assert (distrust(file) == "") == (os.geteuid() == 0)
    agent.chmod(0o777)
    expected = f"{agent} can be changed by other users."
    assert distrust(file, or_us=True) == distrust(link, or_us=True) == expected


def test_one_file_spoils_a_tree(tmp_path):
    (tmp_path / "a").mkdir(0o755)
    (file := tmp_path / "a/code.py").touch(0o644)
    assert distrust_tree(tmp_path, or_us=True) == ""
    file.chmod(0o666)
    assert str(file) in distrust_tree(tmp_path, or_us=True)


def test_what_cannot_be_checked_is_not_trusted(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert "loop" in distrust(tmp_path / "loop", or_us=True)
    assert "cannot be checked" in distrust(tmp_path / "missing", or_us=True)
