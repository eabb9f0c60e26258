import pytest

from trimtab.text.secrets import MASK, has_secret, mask_secrets

RUN = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL"


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("use {} now", "sk-proj-" + RUN),
        ("密钥{}不要外传", "sk-" + RUN),
        ("İ {}", "ghp_" + RUN),
        ("id {}.", "AKIA" + RUN[:16].upper()),
        ("cookie {}", f"eyJ{RUN}.{RUN}.{RUN}"),
        ("a\n{}\nb", f"-----BEGIN RSA PRIVATE KEY-----\n{RUN}\nAA==\n-----END RSA PRIVATE KEY-----"),
        ("{}\nand so on", f"-----BEGIN PRIVATE KEY-----\n{RUN}"),
        ("postgresql://app:{}@db/shop", "p@ss"),
        ("Authorization: Bearer {}", RUN),
        ("DB_PASSWORD={}\nPORT=1", "swordfish"),
        ('{{"api_key": "{}"}}', "open sesame"),
        ("İ my password is {} ok", "hunter22"),
        ("数据库密码是{}，请保密", "Abc12345"),
    ],
)
def test_only_the_secret_is_masked(around, secret):
    masked = mask_secrets(around.format(secret))
    assert masked == around.format(MASK)
    assert has_secret(around.format(secret))
    assert not has_secret(masked)


@pytest.mark.parametrize(
    "text",
    [
        "the task-management-system-2024-plan",
        "max_tokens=4096, token: 15000",
        "password = read_password(prompt)",
        "def login(password: Optional[str], api_key=settings.api_key):",
        "API_KEY=${API_KEY}",
        "The password is wrong.",
        "http://localhost:8080/@me",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b",
    ],
)
def test_ordinary_text_and_code_are_left_alone(text):
    assert mask_secrets(text) == text
