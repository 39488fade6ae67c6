//! Which certificates to trust, for a loom's clients and for its database. The degrees of trust are libpq's.
//!
//! The usual checks refuse the self-signed certificate that `openssl req -x509` makes, and any certificate when
//! its server is reached as 127.0.0.1. So one that is byte for byte the user's is trusted as it is.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

/// What must be right about the server's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// Any will do.
    Nothing,
    /// A trusted authority has signed it.
    Authority,
    /// It also names the host that was called.
    AuthorityAndName,
}

/// Files in PEM.
#[derive(Default)]
pub struct Files {
    /// The certificates to trust. By default, the system's.
    pub authorities: Option<PathBuf>,
    /// The client's own certificate.
    pub certificate: Option<PathBuf>,
    /// That certificate's key.
    pub key: Option<PathBuf>,
}

impl Files {
    /// Reads the files. An error names the one that is wrong.
    pub fn configure(&self, check: Check) -> Result<ClientConfig, String> {
        let named = self.authorities.as_deref().map(certificates).transpose()?.unwrap_or_default();
        let mut authorities = RootCertStore::empty();
        authorities.add_parsable_certificates(match &self.authorities {
            None if check != Check::Nothing => rustls_native_certs::load_native_certs().certs,
            _ => named.clone(),
        });
        let provider = crypto::aws_lc_rs::default_provider();
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Trust {
                check,
                named,
                authorities,
                algorithms,
            }));
        match (&self.certificate, &self.key) {
            (None, None) => Ok(builder.with_no_client_auth()),
            (Some(certificate), Some(path)) => {
                let unusable = |error: &dyn std::error::Error| {
                    format!("{}: not the certificate's key in PEM: {error}", path.display())
                };
                let key = PrivateKeyDer::from_pem_file(path).map_err(|error| unusable(&error))?;
                builder
                    .with_client_auth_cert(certificates(certificate)?, key)
                    .map_err(|error| unusable(&error))
            }
            _ => Err("give both sslcert and sslkey, or neither".into()),
        }
    }
}

/// The certificates in a file. An error names the file.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(all) if all.is_empty() => {
            Err(format!("{}: it holds no certificate in PEM", path.display()))
        }
        read => {
            read.map_err(|error| format!("{}: not a certificate in PEM: {error}", path.display()))
        }
    }
}

#[derive(Debug)]
struct Trust {
    check: Check,
    named: Vec<CertificateDer<'static>>,
    authorities: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.check != Check::Nothing && !self.named.contains(presented) {
            let parsed = ParsedCertificate::try_from(presented)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.authorities,
                chain,
                now,
                self.algorithms.all,
            )
            .map_err(|error| match error {
                // As a self-signed one gives, in words that say nothing to a user.
                rustls::Error::InvalidCertificate(CertificateError::Other(_)) => {
                    CertificateError::UnknownIssuer.into()
                }
                plain => plain,
            })?;
            if self.check == Check::AuthorityAndName {
                verify_server_name(&parsed, host)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, signer, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, signer, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
