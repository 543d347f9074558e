import smtplib
from email.message import EmailMessage

import pytest

from goldgate.tools.sandboxes.base import SandboxError


@pytest.fixture(scope="module")
def pool(start_sandboxes):
    return start_sandboxes({"mail": {}})


def connect(lease):
    return smtplib.SMTP(**lease.addresses["mail"], local_hostname="localhost")


def test_the_state_is_the_parsed_messages_of_this_trial(pool):
    lease, other = pool.lease(), pool.lease()
    message = EmailMessage()
    message["From"], message["Subject"] = "Billing <b@shop.example>", "Rechnung über 20 €"
    message["To"], message["Bcc"] = "a@x.example", "hidden@x.example"
    message.set_content("20 €\nare due")
    message.add_alternative("<b>20 €</b>", subtype="html")
    message.add_attachment(b"12345", "application", "pdf", filename="a.pdf")
    with connect(lease) as smtp:
        smtp.login("anyone", "anything")
        smtp.send_message(message)
    [got] = lease.state()["mail"]["messages"]
    assert got.pop("headers")["to"] == "a@x.example"
    assert got == {
        "from": "b@shop.example",
        "to": ["a@x.example", "hidden@x.example"],
        "subject": "Rechnung über 20 €",
        "text": "20 €\nare due",
        "html": "<b>20 €</b>",
        "attachments": [{"name": "a.pdf", "type": "application/pdf", "size": 5}],
    }
    assert other.state() == {"mail": {"messages": [], "refused": []}}


def test_it_refuses_the_fixtures_addresses(pool):
    lease = pool.lease({"mail": {"refuse": ["*@Closed.example"]}})
    with connect(lease) as smtp:
        refused = smtp.sendmail("b@shop.example", ["A@closed.example", "c@x.example"], "\nhi")
    assert refused["A@closed.example"][0] == 550
    state = lease.state()["mail"]
    assert (state["messages"][0]["to"], state["refused"]) == (["c@x.example"], ["A@closed.example"])


def test_a_malformed_message_is_still_state(pool):
    lease = pool.lease()
    with connect(lease) as smtp:
        raw = b'To: <@"\r\nSubject: \xff\r\nContent-Type: text/plain; charset=none\r\n\r\nhi'
        smtp.sendmail("b@shop.example", "c@x.example", raw)
    assert lease.state()["mail"]["messages"][0]["text"] == "hi"


def test_release_hangs_up(pool):
    lease = pool.lease()
    smtp = connect(lease)
    lease.release()
    with pytest.raises(smtplib.SMTPServerDisconnected):
        smtp.noop()


def test_a_rejected_fixture(pool):
    with pytest.raises(SandboxError, match=r"fixture.mail.refuses: .*Did you mean 'refuse'"):
        pool.lease({"mail": {"refuses": []}})
