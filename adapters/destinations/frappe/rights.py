"""Asks a Frappe site what the API key's user may do, without writing anything.

Trying is no way to find out. A user who may add check-ins but not set their time gets a success,
and a check-in with the present time.
"""

from msgspec import Struct

from punchlog.adapters.destinations.frappe.api import FrappeApi, Message
from punchlog.adapters.destinations.frappe.reading import CHECK_INS
from punchlog.adapters.destinations.frappe.refusals import sanitised
from punchlog.events.failures import Failure, Kind

_USER_PERMISSIONS = "frappe.core.doctype.user_permission.user_permission.get_user_permissions"


class _Field(Struct):
    fieldname: str = ""
    permlevel: int = 0


class _RolePermission(Struct):
    role: str = ""
    permlevel: int = 0
    create: bool = False
    write: bool = False


class _DocType(Struct):
    fields: list[_Field] = []
    permissions: list[_RolePermission] = []


class _DocTypes(Struct):
    docs: list[_DocType]


class _UserPermission(Struct):
    # Empty if it applies to every document type.
    applicable_for: str | None = None


class _Verdict(Struct):
    has_permission: bool


async def check_roles(api: FrappeApi) -> None:
    """Raises `Failure` unless the user's roles may add a check-in and set its time.

    A site that does not tell a user's roles passes. A wrong time then shows at the first check-in.
    """
    user = await api.ask("frappe.auth.get_logged_user", Message[str])
    if user is None or user.message == "Administrator":
        return
    roles = await api.ask(
        "frappe.core.doctype.user.user.get_roles", Message[list[str]], uid=user.message
    )
    found = await api.ask("frappe.desk.form.load.getdoctype", _DocTypes, doctype=CHECK_INS)
    if not (roles and found and found.docs):
        return
    doctype = found.docs[0]
    held = [each for each in doctype.permissions if each.role in roles.message]
    level = next((each.permlevel for each in doctype.fields if each.fieldname == "time"), 0)
    if not any(each.create and not each.permlevel for each in held):
        lack = "may not add check-ins"
    elif level and not any(each.write and each.permlevel == level for each in held):
        lack = "may not set a check-in's time, so Frappe would store the present time instead"
    else:
        return
    raise Failure(
        Kind.REFUSED,
        f"At {api.where}, the API key's user {sanitised(user.message)} {lack}. "
        "Give that user the role HR User.",
    )


async def check_reaches_everyone(api: FrappeApi) -> None:
    """Raises `Failure` if a User Permission limits the user to some employees' check-ins."""
    found = await api.ask(_USER_PERMISSIONS, Message[dict[str, list[_UserPermission]]])
    limits = found.message.get("Employee", []) if found else []
    if any(each.applicable_for in (None, "", CHECK_INS) for each in limits):
        raise Failure(
            Kind.REFUSED,
            f"At {api.where}, a User Permission limits the API key's user to some employees, "
            "as it does any user who is an employee. Use the keys of a user who is not one, or "
            "delete that User Permission.",
        )


async def may_edit(api: FrappeApi, doctype: str, name: str) -> bool:
    """Whether the user may edit a document. It is taken to be so if the site does not tell."""
    asked = {"doctype": doctype, "docname": name, "perm_type": "write"}
    found = await api.ask("frappe.client.has_permission", Message[_Verdict], **asked)
    return found is None or found.message.has_permission
