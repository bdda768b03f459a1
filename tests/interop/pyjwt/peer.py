"""Signs and verifies tokens with PyJWT.

peer.py verify JWKS_URL ISSUER AUDIENCE < token    prints the claims, or exits with 1
peer.py sign ALGORITHM < claims                    prints {"token": ..., "jwks": ...}
"""

import json
import sys

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

PrivateKey = ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey | rsa.RSAPrivateKey


def verify(token: str, jwks_url: str, issuer: str, audience: str) -> object:
    """Return the claims of a token, checked as a Python agent would check them."""
    key = jwt.PyJWKClient(jwks_url).get_signing_key_from_jwt(token)
    return jwt.decode(
        token,
        key,
        algorithms=["ES256", "EdDSA", "RS256"],
        issuer=issuer,
        audience=audience,
        options={"require": ["exp", "iat", "jti", "sub"], "strict_aud": True},
    )


def generate_key(algorithm: str) -> PrivateKey:
    """Return a new key of the kind that an algorithm needs."""
    match algorithm:
        case "ES256":
            return ec.generate_private_key(ec.SECP256R1())
        case "ES384":
            return ec.generate_private_key(ec.SECP384R1())
        case "EdDSA":
            return ed25519.Ed25519PrivateKey.generate()
        case _:
            return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def sign(claims: dict[str, object], algorithm: str) -> object:
    """Return a token signed with a new key, and that key's public set."""
    key = generate_key(algorithm)
    jwk = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
    return {
        "token": jwt.encode(claims, key, algorithm, headers={"kid": "pyjwt"}),
        "jwks": {"keys": [{**jwk, "kid": "pyjwt"}]},
    }


def main() -> None:
    """Run the command that the arguments name."""
    match sys.argv[1:]:
        case ["verify", jwks_url, issuer, audience]:
            try:
                result = verify(sys.stdin.read(), jwks_url, issuer, audience)
            except jwt.PyJWTError as error:
                sys.exit(type(error).__name__)
        case ["sign", algorithm]:
            result = sign(json.load(sys.stdin), algorithm)
        case _:
            sys.exit(__doc__)
    json.dump(result, sys.stdout)


if __name__ == "__main__":
    main()
